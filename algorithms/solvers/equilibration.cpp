#include "algorithms/solvers/equilibration.hpp"

#include <limits>

#include "algorithms/dispatch/shared_loop.hpp"
#include "tiles/cpu/kernels.hpp"

namespace tessera {
namespace {

/// Rows and columns of zeros cannot be scaled, and are skipped.
template <class Real>
bool is_well_scaled(const std::vector<Real>& sums) {
  constexpr double max_ratio = 256;
  constexpr double range = 0x1p24;  // leaves elimination most of single precision's exponents
  const double largest = get_max_sum(sums);
  const auto is_small = [largest](double sum) { return sum != 0 && (sum < largest / max_ratio || sum < 1 / range); };
  return largest < range && std::none_of(sums.begin(), sums.end(), is_small);
}

/// Divides each scale by about the `root`-th root of its sum.
template <class Real>
void rescale(std::vector<Real>& scales, const std::vector<Real>& sums, int root) {
  constexpr int limit = std::numeric_limits<Real>::max_exponent - 2;
  for (std::size_t i = 0; i < scales.size(); ++i) {
    if (sums[i] != 0)
      scales[i] = std::ldexp(Real(1), std::clamp(std::ilogb(scales[i]) - std::ilogb(sums[i]) / root, -limit, limit));
  }
}

}  // namespace

template <Scalar T>
template <Scalar F>
void Equilibration<T>::copy_scaled(const SystemMatrix<T>& stored, const MatrixView<F>& target, int workers) {
  const Index n = stored.a.rows;
  const Index chunk_count = std::clamp<Index>(n / 128, 1, 64);
  chunk_sums_.resize(chunk_count * n);
  outer_.sums.resize(n);
  const auto compute_column_statistics = cpu::kernels<T>().compute_column_statistics;
  const auto copy_chunk = [&](Index chunk) {
    const auto& [a, part, hermitian] = stored;
    Real* const sums = chunk_sums_.data() + chunk * n;
    std::fill_n(sums, n, Real(0));
    for (Index col = n * chunk / chunk_count; col < n * (chunk + 1) / chunk_count; ++col) {
      const Index first = part == Part::lower ? col + 1 : 0;
      const Index last = part == Part::upper ? col : n;
      cpu::ColumnStatistics<T> column{
          &a(first, col), last - first, outer_.scales[col], inner_.scales.data() + first, sums + first,
          nullptr,        nullptr};
      if constexpr (std::is_same_v<F, T>) {
        column.copy = &target(first, col);
      } else {
        column.low_precision_copy = &target(first, col);
      }
      outer_.sums[col] = compute_column_statistics(column);
      if (part == Part::all) continue;
      const T diagonal = (hermitian ? std::real(a(col, col)) : a(col, col)) * inner_.scales[col] * outer_.scales[col];
      target(col, col) = static_cast<F>(diagonal);
      sums[col] += outer_.sums[col] + magnitude(diagonal);
    }
  };
  share_loop(workers, chunk_count, std::cref(copy_chunk));

  inner_.sums.assign(chunk_sums_.begin(), chunk_sums_.begin() + n);
  for (Index chunk = 1; chunk < chunk_count; ++chunk)
    std::transform(inner_.sums.begin(), inner_.sums.end(), chunk_sums_.begin() + chunk * n, inner_.sums.begin(),
                   std::plus{});
  if (stored.part != Part::all) outer_.sums = inner_.sums;
}

template <Scalar T>
bool Equilibration<T>::has_finite_sums() const {
  const auto is_finite = [](Real sum) { return std::isfinite(sum); };
  return std::ranges::all_of(inner_.sums, is_finite) && std::ranges::all_of(outer_.sums, is_finite);
}

template <Scalar T>
template <Scalar F>
void Equilibration<T>::copy(const SystemMatrix<T>& system, const MatrixView<F>& target, bool equilibrate, int workers) {
  by_rows_ = system.a.layout == Layout::row_major;
  const SystemMatrix<T> stored =
      by_rows_ ? SystemMatrix<T>{system.a.transposed(), transposed(system.part), system.hermitian} : system;
  const auto copy_with_scale = [&](Real scale) {
    for (ScaleFactors* const factors : {&outer_, &inner_}) factors->scales.assign(system.a.rows, scale);
    copy_scaled(stored, by_rows_ ? target.transposed() : target, workers);
    original_one_norm_ = one_norm() / static_cast<long double>(scale * scale);
    original_infinity_norm_ = infinity_norm() / static_cast<long double>(scale * scale);
    is_finite_ = has_finite_sums();
    is_equilibrated_ = scale != 1;
  };
  copy_with_scale(1);
  if (!equilibrate) return;
  if (!is_finite_) copy_with_scale(0x1p-18);  // distinguishes sums that overflow from entries that are not finite

  // The rows and then the columns, or for a symmetric matrix both by halves, which converges more slowly.
  const int max_passes = system.part == Part::all ? 3 : 12;
  for (int pass_index = 0;
       pass_index < max_passes && is_finite_ && !(is_well_scaled(inner_.sums) && is_well_scaled(outer_.sums));
       ++pass_index) {
    if (system.part == Part::all) {
      ScaleFactors& factors = (pass_index % 2 == 0) == by_rows_ ? outer_ : inner_;
      rescale(factors.scales, factors.sums, 1);
    } else {
      rescale(inner_.scales, inner_.sums, 2);
      outer_.scales = inner_.scales;
    }
    is_equilibrated_ = true;
    copy_scaled(stored, by_rows_ ? target.transposed() : target, workers);
  }
}

template <Scalar T>
bool Equilibration<T>::accept_unscaled(std::vector<Real> row_sums, std::vector<Real> col_sums) {
  by_rows_ = is_equilibrated_ = false;
  const std::vector<Real> ones(row_sums.size(), 1);
  inner_ = {ones, std::move(row_sums)};
  outer_ = {ones, std::move(col_sums)};
  original_one_norm_ = one_norm();
  original_infinity_norm_ = infinity_norm();
  is_finite_ = has_finite_sums();
  return is_finite_ && is_well_scaled(inner_.sums) && is_well_scaled(outer_.sums);
}

template <Scalar T>
double Equilibration<T>::one_norm() const {
  return get_max_sum(col_sums());
}

template <Scalar T>
double Equilibration<T>::infinity_norm() const {
  return get_max_sum(by_rows_ ? outer_.sums : inner_.sums);
}

#define TESSERA_INSTANTIATE_COPY(T, F) \
  template void Equilibration<T>::copy<F>(const SystemMatrix<T>&, const MatrixView<F>&, bool, int);
#define TESSERA_INSTANTIATE(T)     \
  template class Equilibration<T>; \
  TESSERA_INSTANTIATE_COPY(T, T)
TESSERA_FOR_EACH_SCALAR(TESSERA_INSTANTIATE)
TESSERA_INSTANTIATE_COPY(double, float)
TESSERA_INSTANTIATE_COPY(std::complex<double>, std::complex<float>)

}  // namespace tessera
