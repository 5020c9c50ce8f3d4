#include "algorithms/routines/band.hpp"

#include "algorithms/band/blocked_cholesky.hpp"
#include "algorithms/band/blocked_lu.hpp"

namespace tessera {
namespace {

/// Otherwise the direct kernel takes the whole band.
bool uses_panels(Index bandwidth, Index nb) { return nb > 1 && nb < bandwidth; }

}  // namespace

template <Scalar T>
void BandArguments<T>::validate(const Shape& shape) const {
  check_size(shape, "A", rows, a.cols);
  if (std::min(lower_bandwidth, upper_bandwidth) < 0 || std::max(lower_bandwidth, upper_bandwidth) > max_order)
    reject(shape, "the bandwidths are ", lower_bandwidth, " and ", upper_bandwidth, ", but must be from 0 to ",
           max_order);
  if (a.layout != Layout::column_major) reject(shape, "AB is row-major, but band storage must be column-major");
  if (const Index stored_rows = 2 * lower_bandwidth + upper_bandwidth + 1;
      !has_triangle(shape.routine) && a.rows != stored_rows)
    reject(shape, "AB has ", a.rows, " rows, but LU needs 2 lower_bandwidth + upper_bandwidth + 1 = ", stored_rows);
  if (solves(shape.routine)) check_right_hand_side<T>(shape, b);
}

template <Scalar T>
Index BandArguments<T>::get_scratch_bytes(const Shape& shape, Index nb) {
  if (!factors(shape.routine)) return 0;
  const Index lower = std::clamp<Index>(shape.rows - 1, 0, shape.lower_bandwidth);
  nb = std::min({nb, shape.rows, shape.cols});
  if (has_triangle(shape.routine))
    return uses_panels(lower, nb) ? get_blocked_cholesky_scratch_bytes<T>(lower, nb)
                                  : cpu::get_band_cholesky_scratch_bytes<T>(lower);
  return uses_panels(lower, nb) ? BlockedBandLu<T>::get_scratch_bytes(lower, shape.upper_bandwidth, nb) : 0;
}

template <Scalar T>
void BandArguments<T>::run(Routine routine, const Step& step) const {
  const auto& kernels = cpu::get_band_kernels<T>();
  const cpu::Band<T> band = view_band(routine, a);
  const bool is_cholesky = has_triangle(routine);
  if (factors(routine) && step.last > 0) {
    const cpu::Band<T> lower = is_cholesky && uplo == Uplo::upper ? band.transposed() : band;
    if (!uses_panels(lower.lower, step.nb)) {
      if (step.first == 0)
        step.info = static_cast<int>(is_cholesky ? kernels.cholesky(lower, step.scratch)
                                                 : kernels.lu(band, upper_bandwidth, pivots.data()));
    } else if (is_cholesky) {
      factor_blocked_band_cholesky(lower, step);
    } else {
      BlockedBandLu<T>(band, upper_bandwidth, pivots.data(), step).factor();
    }
  }
  if (step.info != 0 || step.last < a.cols || b.cols == 0) return;

  std::array<cpu::BandTriangle, 2> triangles{{{Part::lower, transpose, pivots.data()}, {Part::upper, transpose}}};
  if (is_cholesky) triangles = {{{to_part(uplo), Transpose::none}, {to_part(uplo), Transpose::conjugate}}};
  if (is_cholesky ? uplo == Uplo::upper : transpose != Transpose::none) std::swap(triangles[0], triangles[1]);
  // The windows of a group's columns stay in the cache while the factors pass.
  const Index width = std::min<Index>(8, ceil_div(b.cols, step.sharing_group.size()));
  step.sharing_group.for_each(ceil_div(b.cols, width), [&](Index group) {
    for (const cpu::BandTriangle& triangle : triangles)
      kernels.solve(band, triangle, b.block(0, group * width, b.rows, std::min(width, b.cols - group * width)));
  });
}

#define TESSERA_INSTANTIATE(T) template struct BandArguments<T>;
TESSERA_FOR_EACH_SCALAR(TESSERA_INSTANTIATE)

}  // namespace tessera
