#include "algorithms/solvers/cholesky_update.hpp"

#include <tessera/blas.hpp>

#include "algorithms/dispatch/dispatcher.hpp"
#include "algorithms/dispatch/queue_context.hpp"
#include "algorithms/dispatch/shared_loop.hpp"
#include "tiles/cpu/band_kernels.hpp"

namespace tessera {
namespace {

/// Returns the rotation that takes (a, z) to (a', 0), for a positive `a`, which becomes a'.
template <Scalar T>
cpu::Rotation<T> eliminate_entry(T& a, T z) {
  const RealOf<T> previous = std::real(a);
  const RealOf<T> sum = previous * previous + squared_modulus(z);
  const RealOf<T> norm = is_in_safe_range(sum) ? std::sqrt(sum) : std::hypot(previous, std::abs(z));
  a = norm;
  return {previous / norm, conjugate(z) / norm};
}

/// A rotation takes as long as about twelve flops of a product.
template <Scalar T>
int count_workers(const MatrixView<T>& l, const MatrixView<T>& x, const Options& options) {
  Options cpu_options = options;
  cpu_options.gpus = 0;
  cpu_options.shares = {};
  const int workers =
      select_plan({Routine::gemm, precision_letter<T>, l.rows, l.cols, 4 * x.cols}, cpu_options).workers;
  return static_cast<int>(std::clamp<Index>(l.rows * l.rows * x.cols / 300'000, 1, workers));
}

}  // namespace

/// The rotations of a block of columns follow from its diagonal block. Workers then share the rows below it.
template <Scalar T>
void update_cholesky(const MatrixView<T>& l, const Matrix<T>& x, const Options& options) {
  constexpr Index block_cols = 64;
  constexpr Index group_cols = 4;
  const Index n = l.rows;
  const Index k = x.cols;
  const auto rotate = cpu::get_band_kernels<T>().rotate;
  std::vector<cpu::Rotation<T>> rotations(block_cols * k);
  const auto update_all = [&](WorkSharingGroup& sharing_group) {
    for (Index first = 0; first < n; first += block_cols) {
      const Index last = std::min(n, first + block_cols);
      for (Index group = first; group < last; group += group_cols) {
        const Index end = std::min(last, group + group_cols);
        cpu::Rotation<T>* const own_rotations = rotations.data() + (group - first) * k;
        for (Index col = group; col < end; ++col) {
          for (Index p = 0; p < k; ++p) {
            const cpu::Rotation<T> rotation = own_rotations[(col - group) * k + p] =
                eliminate_entry(l(col, col), x(col, p));
            for (Index row = col + 1; row < end; ++row) rotation.apply(l(row, col), x(row, p));
          }
        }
        rotate(l.block(end, group, last - end, end - group), x.block(end, 0, last - end, k), own_rotations, false);
      }
      const Index height = std::max<Index>(64, round_up(ceil_div(n - last, sharing_group.size()), max_lane_count));
      sharing_group.for_each(ceil_div(n - last, height), [&](Index part) {
        const Index top = last + part * height;
        const Index rows = std::min(height, n - top);
        rotate(l.block(top, first, rows, last - first), x.block(top, 0, rows, k), rotations.data(), false);
      });
    }
  };
  run_shared_task(count_workers(l, x, options), std::cref(update_all));
}

/// As in LINPACK, P = L⁻¹ X decides before L changes: with I - Pᴴ P = Γᴴ Γ, the rotations that fold P into Γ take
/// [L 0] to [L' X].
template <Scalar T>
bool downdate_cholesky(const MatrixView<T>& l, const Matrix<T>& x, const Options& options) {
  const Index n = l.rows;
  const Index k = x.cols;
  std::ignore = trsm<T>(Side::left, Uplo::lower, Transpose::none, Diagonal::non_unit, 1, l, x, options);
  const Matrix<T> gamma(k, k);
  for (Index p = 0; p < k; ++p) gamma(p, p) = 1;
  std::ignore = herk<T>(Uplo::upper, Transpose::conjugate, -1, x, 1, gamma, options);
  if (!potrf<T>(Uplo::upper, gamma, options) || detail::is_job_cancelled()) return false;
  // Below this, I - Pᴴ P is only rounding error.
  for (Index p = 0; p < k; ++p) {
    if (squared_modulus(gamma(p, p)) <= 4 * std::numeric_limits<RealOf<T>>::epsilon()) return false;
  }

  std::vector<cpu::Rotation<T>> rotations(n * k);
  for (Index col = n - 1; col >= 0; --col) {
    for (Index p = 0; p < k; ++p) {
      const cpu::Rotation<T> rotation = eliminate_entry(gamma(p, p), x(col, p));
      for (Index q = p + 1; q < k; ++q) rotation.apply(gamma(p, q), x(col, q));
      rotations[col * k + p] = {rotation.cosine, -rotation.sine};
    }
  }
  std::fill_n(x.data, n * k, T(0));
  constexpr Index height = 256;
  const Index part_count = ceil_div(n, height);
  const auto rotate_rows = [&](Index part) {
    const Index top = (part_count - 1 - part) * height;
    const Index rows = std::min(height, n - top);
    cpu::get_band_kernels<T>().rotate(l.block(top, 0, rows, top + rows), x.block(top, 0, rows, k), rotations.data(),
                                      true);
  };
  share_loop(count_workers(l, x, options), part_count, std::cref(rotate_rows));
  return true;
}

#define TESSERA_INSTANTIATE(T)                              \
  template decltype(update_cholesky<T>) update_cholesky<T>; \
  template decltype(downdate_cholesky<T>) downdate_cholesky<T>;
TESSERA_FOR_EACH_SCALAR(TESSERA_INSTANTIATE)

}  // namespace tessera
