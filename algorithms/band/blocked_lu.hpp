// LU of a wide band. Workers share the columns that a panel updates, and the one with the first of them goes on to
// factor the next panel.
#pragma once

#include "algorithms/band/band_blocks.hpp"
#include "algorithms/routines/steps.hpp"
#include "algorithms/shallow_update.hpp"

namespace tessera {

template <Scalar T>
class BlockedBandLu {
 public:
  static Index get_scratch_bytes(Index lower, Index upper, Index nb) {
    return cache_line + 2 * get_panel_bytes(lower, nb) + count_chunks(lower + upper, nb) * get_chunk_bytes(nb);
  }

  /// A is column-major, has at least NB subdiagonals, and its `upper` includes the fill-in.
  BlockedBandLu(const cpu::Band<T>& a, Index original_upper, int* pivots, const Step& step)
      : a_(a),
        original_upper_(original_upper),
        pivots_(pivots),
        step_(step),
        scratch_(step.scratch),
        filled_end_(*scratch_.take<Index>(1)),
        panel_memory_(scratch_.take<std::byte>(2 * get_panel_bytes(a.lower, step.nb))) {}

  void factor() {
    if (step_.first == 0) {
      filled_end_ = 0;
      cpu::clear_fill_in(a_, original_upper_, 0, a_.upper);
    }
    Panel panel = factor_panel(step_.first);
    while (true) {
      const Index first = panel.first + panel.l11.rows;
      const Index end = std::max(first, filled_end_);
      const bool has_next = first < step_.last;
      Panel next{};
      step_.sharing_group.for_each(count_chunks(end - first, step_.nb), [&](Index chunk) {
        const auto get_start = [&](Index i) {
          return i == 0 ? first : std::min(end, first + step_.nb + (i - 1) * chunk_cols);
        };
        Scratch scratch = scratch_;
        scratch.take<std::byte>(chunk * get_chunk_bytes(step_.nb));
        update_columns(panel, get_start(chunk), get_start(chunk + 1), scratch);
        if (chunk == 0 && has_next) next = factor_panel(first);
      });
      if (!has_next) return;
      panel = next;
    }
  }

 private:
  static constexpr Index chunk_cols = cpu::solve_chunk_rows;

  struct Panel {
    Index first;
    Packed<T> l11;
    Packed<T> l21;
  };

  static Index count_chunks(Index cols, Index nb) { return 1 + ceil_div(std::max<Index>(0, cols - nb), chunk_cols); }

  static Index get_panel_bytes(Index lower, Index nb) {
    return Packed<T>::bytes(nb, nb) + Packed<T>::bytes(lower, nb) + Scratch::bytes<T>(get_padded_ld(lower + nb) * nb) +
           cpu::get_lu_scratch_bytes<T>(lower + nb, nb);
  }

  static Index get_chunk_bytes(Index nb) {
    const Index cols = std::max(nb, chunk_cols);
    return Packed<T>::bytes(cols, nb) + Scratch::bytes<T>(nb * cols) + cpu::get_solve_scratch_bytes<T>(nb);
  }

  Panel factor_panel(Index first) {
    const auto& kernels = cpu::kernels<T>();
    const Index width = std::min(step_.nb, step_.last - first);
    const Index rows = std::min(width + a_.lower, a_.rows - first);
    cpu::clear_fill_in(a_, original_upper_, first + a_.upper, first + width + a_.upper);
    Scratch scratch(panel_memory_ + first / step_.nb % 2 * get_panel_bytes(a_.lower, step_.nb));
    const Panel panel{first, take_packed<T>(scratch, width, width), take_packed<T>(scratch, rows - width, width)};
    const Tile<T> copy{{scratch.take<T>(get_padded_ld(rows) * width), rows, width, get_padded_ld(rows)}};
    load_band_block<T>(a_, first, first, copy);
    int* const pivots = pivots_ + first;
    WorkSharingGroup serial_group;
    const Index info = kernels.lu({&copy, 1}, {}, pivots, kernels.block_rows, scratch, serial_group);
    if (step_.info == 0 && info != 0) step_.info = static_cast<int>(first + info);
    kernels.pack(copy.block(0, 0, width, width), Part::lower, panel.l11);
    if (rows > width) kernels.pack(copy.block(width, 0, rows - width, width), Part::all, panel.l21);

    // LAPACK's band format has each column of L without the later swaps, which keeps it within the band.
    for (Index i = width - 1; i >= 0; --i) {
      // A search among NaNs may end outside the band.
      const Index partner = std::min<Index>(pivots[i] - 1, i + a_.lower);
      for (Index col = 0; col < i; ++col) std::swap(copy.data[i + col * copy.ld], copy.data[partner + col * copy.ld]);
      pivots[i] = static_cast<int>(first + partner + 1);
      filled_end_ = std::max(filled_end_, std::min(a_.cols, first + partner + original_upper_ + 1));
    }
    store_band_block<T>(copy, a_, first, first);
    return panel;
  }

  void update_columns(const Panel& panel, Index first, Index last, Scratch scratch) const {
    if (first == last) return;
    const Index top = panel.first;
    const Index width = panel.l11.rows;
    for (Index col = first; col < last; ++col) {
      T* const column = a_.data + col * a_.ld;
      for (Index row = std::max(top, col - a_.upper); row < top + width; ++row)
        std::swap(column[row], column[pivots_[row] - 1]);
    }
    const Packed<T> packed = take_packed<T>(scratch, last - first, width);
    const bool is_in_band = last - 1 - top <= a_.upper;
    const Tile<T> u{is_in_band ? a_.block(top, first, width, last - first)
                               : MatrixView<T>{scratch.take<T>(width * (last - first)), width, last - first}};
    if (!is_in_band) load_band_block<T>(a_, top, first, u);
    const Tile<T> adjoint = u.adjoint();
    WorkSharingGroup serial_group;
    cpu::kernels<T>().solve(panel.l11, {Part::lower, true}, {&adjoint, 1}, {&packed, 1}, {}, scratch, serial_group);
    if (!is_in_band) store_band_block<T>(u, a_, top, first);
    if (panel.l21.rows == 0) return;
    subtract_shallow_product<T>(panel.l21, packed, {a_.block(top + width, first, panel.l21.rows, last - first)},
                                Part::all, step_.l2_bytes, serial_group);
  }

  cpu::Band<T> a_;
  Index original_upper_;
  int* pivots_;
  const Step& step_;
  Scratch scratch_;
  /// One past the last column that the pivot rows so far reach.
  Index& filled_end_;
  std::byte* panel_memory_;
};

}  // namespace tessera
