// Selects a Gaussian process's length scale by its marginal likelihood, and then appends one more observation.
#include <cmath>
#include <cstdio>
#include <numbers>
#include <numeric>
#include <tessera/tessera.hpp>
#include <vector>

using tessera::Index;

double position(Index i) { return 0.02 * static_cast<double>(i); }
double observation(Index i) { return std::sin(3 * position(i)) + 0.1 * std::sin(1e3 * static_cast<double>(i * i)); }

double covariance(Index i, Index j, double length) {
  constexpr double noise = 0.005;
  const double distance = (position(i) - position(j)) / length;
  return std::exp(-distance * distance / 2) + (i == j ? noise : 0);
}

double log_likelihood(const tessera::Cholesky<double>& k) {
  const Index n = k.order();
  std::vector<double> white(n);
  for (Index i = 0; i < n; ++i) white[i] = observation(i);
  k.apply_l_inverse({white.data(), n, 1});
  const double misfit = std::inner_product(white.begin(), white.end(), white.begin(), 0.0);
  return -(misfit + k.log_determinant() + static_cast<double>(n) * std::log(2 * std::numbers::pi)) / 2;
}

int main() try {
  constexpr Index n = 500;
  std::vector<double> entries(n * n);
  const tessera::MatrixView<double> kernel{entries.data(), n, n};
  tessera::Cholesky<double> k({});
  const auto fit = [&](double length) {
    tessera::fill(kernel, [=](Index i, Index j) { return covariance(i, j, length); }, tessera::Uplo::lower);
    return k.refactor(kernel).info == 0 ? log_likelihood(k) : -HUGE_VAL;
  };

  std::pair best{-HUGE_VAL, 0.0};
  for (const double length : {0.1, 0.2, 0.4, 0.8, 1.6, 3.2}) {
    const double likelihood = fit(length);
    std::printf("length %.1f: log likelihood %.1f\n", length, likelihood);
    best = std::max(best, {likelihood, length});
  }
  fit(best.second);

  std::vector<double> row(n + 1);
  for (Index j = 0; j <= n; ++j) row[j] = covariance(n, j, best.second);
  if (k.append({row.data(), 1, n + 1}).info != 0) return 1;
  std::printf("best length %.1f, with one more point %.1f\n", best.second, log_likelihood(k));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
