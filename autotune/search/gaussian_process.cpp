#include "autotune/search/gaussian_process.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tessera::autotune {
namespace {

double dot(const std::vector<double>& shorter, const std::vector<double>& longer) {
  return std::transform_reduce(shorter.begin(), shorter.end(), longer.begin(), 0.0);
}

}  // namespace

// With more coordinates each is likely to matter less.
GaussianProcess::GaussianProcess(std::size_t dimensions)
    : priors_(dimensions, 3 / std::sqrt(static_cast<double>(dimensions))) {
  constexpr double likely_noise = 0.02;
  priors_.push_back(likely_noise);
  parameters_ = priors_;
}

void GaussianProcess::fit(std::vector<FeatureVector> inputs, std::vector<double> values, bool updates_hyperparameters) {
  inputs_ = std::move(inputs);
  values_ = std::move(values);
  mean_ = std::reduce(values_.begin(), values_.end()) / static_cast<double>(values_.size());
  for (double& value : values_) value -= mean_;
  double best = factor();
  if (!updates_hyperparameters) return;
  for (double& parameter : parameters_) {
    const double before = parameter;
    for (const double step : {1.6, 1 / 1.6}) {
      parameter = std::max(1e-4, before * step);
      if (const double probability = factor(); probability > best) {
        best = probability;
        break;
      }
      parameter = before;
    }
  }
  factor();
}

double GaussianProcess::factor() {
  rows_.clear();
  weights_.clear();
  double probability = 0;
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    std::vector<double> row = project(inputs_[i], i);
    const double diagonal = std::sqrt(std::max(0.0, 1 - dot(row, row)) + parameters_.back());
    weights_.push_back((values_[i] - dot(row, weights_)) / diagonal);
    row.push_back(diagonal);
    rows_.push_back(std::move(row));
    probability -= std::log(diagonal);
  }
  const auto count = static_cast<double>(inputs_.size());
  variance_ = std::max(1e-12, dot(weights_, weights_) / count);
  constexpr double prior_spread = 1.2;  // of the parameters' logarithms
  for (std::size_t i = 0; i < priors_.size(); ++i)
    probability -= std::pow(std::log(parameters_[i] / priors_[i]) / prior_spread, 2) / 2;
  return probability - count / 2 * std::log(variance_);
}

std::vector<double> GaussianProcess::project(const FeatureVector& features, std::size_t count) const {
  std::vector<double> projection;
  projection.reserve(count + 1);
  for (std::size_t i = 0; i < count; ++i) {
    double squares = 0;
    for (std::size_t axis = 0; axis < features.size(); ++axis)
      squares += std::pow((features[axis] - inputs_[i][axis]) * parameters_[axis], 2);
    const double distance = std::sqrt(5 * squares);
    const double covariance = (1 + distance + distance * distance / 3) * std::exp(-distance);
    projection.push_back((covariance - dot(projection, rows_[i])) / rows_[i].back());
  }
  return projection;
}

GaussianProcess::Posterior GaussianProcess::predict(const FeatureVector& features) const {
  const std::vector<double> projection = project(features, inputs_.size());
  return {mean_ + dot(projection, weights_), std::sqrt(variance_ * std::max(1e-12, 1 - dot(projection, projection)))};
}

}  // namespace tessera::autotune
