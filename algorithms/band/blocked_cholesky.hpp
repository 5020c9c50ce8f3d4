// Cholesky of a wide band: each panel updates the triangle of the bandwidth's order that follows it.
#pragma once

#include "algorithms/band/band_blocks.hpp"
#include "algorithms/routines/steps.hpp"
#include "algorithms/shallow_update.hpp"

namespace tessera {

template <Scalar T>
Index get_blocked_cholesky_scratch_bytes(Index bandwidth, Index nb) {
  return Packed<T>::bytes(nb, nb) + Packed<T>::bytes(bandwidth, nb) + Scratch::bytes<T>(bandwidth * nb) +
         cpu::get_solve_scratch_bytes<T>(nb);
}

/// In the lower part, whose bandwidth is at least NB.
template <Scalar T>
void factor_blocked_band_cholesky(const cpu::Band<T>& a, const Step& step) {
  const auto& kernels = cpu::kernels<T>();
  for (Index first = step.first; first < step.last && step.info == 0; first += step.nb) {
    const Index last = std::min(step.last, first + step.nb);
    const Index width = last - first;
    Scratch scratch = step.scratch;
    const Packed<T> diagonal = take_packed<T>(scratch, width, width);
    if (const Index info = kernels.cholesky({a.block(first, first, width, width)}, diagonal)) {
      step.info = static_cast<int>(first + info);
      return;
    }
    const Index rows = std::min(a.lower, a.rows - last);
    if (rows == 0) return;
    const Packed<T> packed = take_packed<T>(scratch, rows, width);
    const Tile<T> panel{{scratch.take<T>(rows * width), rows, width, detail::omitted_ld, a.layout}};
    load_band_block<T>(a, last, first, panel);
    kernels.solve(diagonal, {Part::lower}, {&panel, 1}, {&packed, 1}, {}, scratch, step.sharing_group);
    store_band_block<T>(panel, a, last, first);
    subtract_shallow_product<T>(packed, packed, {a.block(last, last, rows, rows)}, Part::lower, step.l2_bytes,
                                step.sharing_group);
  }
}

}  // namespace tessera
