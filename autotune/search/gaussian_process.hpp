// Gaussian process regression.
#pragma once

#include <vector>

namespace tessera::autotune {

/// A Matérn 5/2 kernel with one length scale per coordinate (automatic relevance determination).
class GaussianProcess {
 public:
  /// Each coordinate is from 0 to 1.
  using FeatureVector = std::vector<double>;

  struct Posterior {
    double mean;
    double deviation;
  };

  explicit GaussianProcess(std::size_t dimensions);

  /// With `updates_hyperparameters`, the length scales and the noise take one step toward their posterior mode.
  void fit(std::vector<FeatureVector> inputs, std::vector<double> values, bool updates_hyperparameters);

  /// Of the noise-free value.
  [[nodiscard]] Posterior predict(const FeatureVector& features) const;

 private:
  /// Returns the logarithm of the posterior probability of the parameters, up to a constant.
  double factor();
  /// L⁻¹ times the covariances of `features` with the first `count` inputs.
  [[nodiscard]] std::vector<double> project(const FeatureVector& features, std::size_t count) const;

  /// The inverse length scales, and then the noise's fraction of the variance.
  std::vector<double> parameters_;
  std::vector<double> priors_;
  std::vector<FeatureVector> inputs_;
  /// Centred on `mean_`.
  std::vector<double> values_;
  double mean_ = 0;
  double variance_ = 1;
  /// The rows of the covariances' Cholesky factor L, and L⁻¹ times the values.
  std::vector<std::vector<double>> rows_;
  std::vector<double> weights_;
};

}  // namespace tessera::autotune
