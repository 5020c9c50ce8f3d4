// QR with column pivoting in panels (Quintana-Ortí, Sun and Bischof, 1998). Within a panel the remaining matrix is
// A - V Gᵀ, and only the pivot's row and column are brought up to date.
#include "algorithms/routines/geqp3.hpp"
#include "tiles/cpu/reflector.hpp"

namespace tessera {
namespace {

constexpr Index max_product_parts = 32;

template <Scalar T>
void swap_columns(const MatrixView<T>& a, Index first, Index second) {
  const auto entry = cpu::make_accessor(a);
  for (Index row = 0; row < a.rows; ++row) std::swap(entry(row, first), entry(row, second));
}

/// Replaces a column by beta and v, and returns tau.
template <Scalar T>
T generate_reflector(const MatrixView<T>& column) {
  const auto compute_norm = cpu::get_householder_kernels<T>().compute_norm;
  const MatrixView<T> x = column.block(1, 0, column.rows - 1, 1);
  const T alpha = column(0, 0);
  RealOf<T> norm = compute_norm(x);
  const bool is_x_zero = norm == 0;
  const RealOf<T> size = std::max(norm, cpu::get_max_part(alpha));
  const RealOf<T> scale = is_in_safe_range(size) ? 1 : cpu::get_normalizing_scale(size);
  if (scale != 1) {
    scale_tile<T>({x}, Part::all, scale);
    norm = compute_norm(x);
  }
  const auto reflector = cpu::Reflector<T>::make(alpha * scale, norm * norm, is_x_zero);
  scale_tile<T>({x}, Part::all, reflector.factor);
  column(0, 0) = reflector.beta / scale;
  return reflector.tau;
}

template <Scalar T>
class PivotedQr {
 public:
  PivotedQr(const Geqp3<T>& arguments, const Step& step)
      : a_{arguments.a},
        pivots_(arguments.pivots.data()),
        tau_(arguments.tau.data),
        sharing_group_(step.sharing_group),
        scratch_(step.scratch),
        fixed_count_(*scratch_.take<Index>(1)),
        norms_(scratch_.take<Real>(a_.cols)),
        computed_norms_(scratch_.take<Real>(a_.cols)),
        vector_(scratch_.take<T>(a_.rows)),
        g_{{scratch_.take<T>(get_padded_ld(a_.cols) * (step.nb + 1)), a_.cols, step.nb + 1, get_padded_ld(a_.cols)}} {
    if (step.first > 0) return;
    fixed_count_ = arguments.move_fixed_columns();
    std::fill_n(computed_norms_, a_.cols, stale);
    refresh_norms(0);
  }

  /// Returns the column at which the panel has ended, which is early if a norm has lost its accuracy.
  Index factor_panel(Index first, Index last) {
    Index end = first;
    for (bool is_accurate = true; is_accurate && end < last; ++end) {
      eliminate_column(first, end);
      is_accurate = downdate_norms(end);
    }
    if (end < std::min(a_.rows, a_.cols)) {
      cpu::kernels<T>().multiply(a_.block(end, first, a_.rows - end, end - first),
                                 g_.block(end, 0, a_.cols - end, end - first).transposed(),
                                 a_.block(end, end, a_.rows - end, a_.cols - end), {}, sharing_group_);
      refresh_norms(end);
    }
    return end;
  }

 private:
  using Real = RealOf<T>;
  static constexpr Real stale = -1;

  void refresh_norms(Index first) {
    for (Index col = first; col < a_.cols; ++col) {
      if (computed_norms_[col] == stale)
        norms_[col] = computed_norms_[col] =
            cpu::get_householder_kernels<T>().compute_norm(a_.block(first, col, a_.rows - first, 1));
    }
  }

  /// y -= A x, in parts that workers can share.
  void subtract_product(const Tile<T>& a, const Tile<T>& x, const Tile<T>& y) const {
    if (a.rows == 0 || a.cols == 0) return;
    Scratch scratch = scratch_;
    const Index part_rows = a.rows * a.cols < 1 << 16 ? a.rows : round_up(ceil_div(a.rows, max_product_parts), 64);
    const auto split = [&](const Tile<T>& whole) {
      const std::span parts(scratch.take<Tile<T>>(max_product_parts), ceil_div(whole.rows, part_rows));
      for (Index row = 0; Tile<T>& part : parts) {
        part = whole.block(row, 0, std::min(part_rows, whole.rows - row), whole.cols);
        row += part_rows;
      }
      return Column<T>(parts);
    };
    const Column<T> a_parts = split(a);
    const Column<T> y_parts = split(y);
    cpu::kernels<T>().update_vectors(a_parts, x, y_parts, scratch, sharing_group_);
  }

  void eliminate_column(Index first, Index col) {
    const Index done = col - first;
    const Index height = a_.rows - col;
    const Index width = a_.cols - col - 1;
    if (const Index pivot = col < fixed_count_ ? col : std::max_element(norms_ + col, norms_ + a_.cols) - norms_;
        pivot != col) {
      swap_columns<T>(a_, col, pivot);
      swap_columns<T>(g_.block(0, 0, g_.rows, done).transposed(), col, pivot);
      std::swap(pivots_[col], pivots_[pivot]);
      norms_[pivot] = norms_[col];
      computed_norms_[pivot] = computed_norms_[col];
    }
    const Tile<T> column = a_.block(col, col, height, 1);
    subtract_product(a_.block(col, first, height, done), g_.block(col, 0, 1, done).transposed(), column);
    const T tau = tau_[col] = generate_reflector<T>(column);
    if (width == 0) return;

    // G's new column is (A - V Gᵀ)ᵀ conj(tau v).
    const T beta = std::exchange(column(0, 0), T(1));
    for (Index i = 0; i < height; ++i) vector_[i] = -conjugate(times(tau, column(i, 0)));
    const Tile<T> vector{{vector_, height, 1}};
    const Tile<T> new_column = g_.block(col + 1, done, width, 1);
    const Tile<T> coefficients = g_.block(0, g_.cols - 1, done, 1);
    std::fill_n(new_column.data, width, T(0));
    std::fill_n(coefficients.data, done, T(0));
    subtract_product(a_.block(col, col + 1, height, width).transposed(), vector, new_column);
    subtract_product(a_.block(col, first, height, done).transposed(), vector, coefficients);
    subtract_product(g_.block(col + 1, 0, width, done), coefficients, new_column);
    subtract_product(g_.block(col + 1, 0, width, done + 1), a_.block(col, first, 1, done + 1).transposed(),
                     a_.block(col, col + 1, 1, width).transposed());
    column(0, 0) = beta;
  }

  /// Removes a finished row from the norms, by Drmač and Bujanović's criterion. Returns whether all remain accurate.
  bool downdate_norms(Index row) {
    const Real limit = std::sqrt(std::numeric_limits<Real>::epsilon() / 2);
    bool is_accurate = true;
    for (Index col = row + 1; col < a_.cols; ++col) {
      if (norms_[col] == 0) continue;
      const Real remainder = std::max<Real>(0, 1 - squared_modulus(a_(row, col) / norms_[col]));
      const Real ratio = norms_[col] / computed_norms_[col];
      if (remainder * ratio * ratio > limit) {
        norms_[col] *= std::sqrt(remainder);
      } else if (!std::isnan(ratio)) {
        computed_norms_[col] = stale;
        is_accurate = false;
      }
    }
    return is_accurate;
  }

  Tile<T> a_;
  int* pivots_;
  T* tau_;
  WorkSharingGroup& sharing_group_;
  Scratch scratch_;
  Index& fixed_count_;
  Real* norms_;
  /// What each norm was when it was last computed from the entries.
  Real* computed_norms_;
  T* vector_;
  /// Its last column is workspace.
  Tile<T> g_;
};

}  // namespace

template <Scalar T>
Index Geqp3<T>::get_scratch_bytes(const Shape& shape, Index nb) {
  const Index length = std::max(shape.rows, shape.cols);
  return cache_line + 2 * Scratch::bytes<RealOf<T>>(shape.cols) + Scratch::bytes<T>(shape.rows) +
         Scratch::bytes<T>(get_padded_ld(shape.cols) * (std::min({nb, shape.rows, shape.cols}) + 1)) +
         2 * Scratch::bytes<Tile<T>>(max_product_parts) + cpu::get_vector_scratch_bytes<T>(length, 1, length);
}

template <Scalar T>
Index Geqp3<T>::move_fixed_columns() const {
  Index count = 0;
  for (Index col = 0; col < a.cols; ++col) {
    const bool is_fixed = has_fixed_columns && pivots[col] != 0;
    pivots[col] = static_cast<int>(col + 1);
    if (!is_fixed) continue;
    swap_columns<T>(a, count, col);
    std::swap(pivots[count++], pivots[col]);
  }
  return count;
}

template <Scalar T>
void Geqp3<T>::run_step(const Step& step) const {
  PivotedQr<T> factorization(*this, step);
  for (Index col = step.first; col < step.last;)
    col = factorization.factor_panel(col, std::min(step.last, col + step.nb));
}

#define TESSERA_INSTANTIATE(T)                                     \
  template Index Geqp3<T>::get_scratch_bytes(const Shape&, Index); \
  template Index Geqp3<T>::move_fixed_columns() const;             \
  template void Geqp3<T>::run_step(const Step&) const;
TESSERA_FOR_EACH_SCALAR(TESSERA_INSTANTIATE)

}  // namespace tessera
