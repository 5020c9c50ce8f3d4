#include "algorithms/solvers/refinement.hpp"

#include <bit>
#include <random>

#include "algorithms/dispatch/shared_loop.hpp"

namespace tessera {
namespace {

constexpr Index block_rows = 1024;
constexpr Index block_cols = 32;
constexpr Index max_block_columns = 4;

/// Y -= A X for at most `block_rows` rows. Each block of A stays in the cache for all columns of X.
template <Scalar T>
void subtract_block(const Tile<T>& a, const MatrixView<T>& x, const MatrixView<T>& y, Scratch scratch) {
  // Blocks follow the storage order.
  const auto [height, width] = a.row_major() ? std::pair(block_cols, block_rows) : std::pair(block_rows, block_cols);
  WorkSharingGroup serial_group;
  for (Index row = 0; row < a.rows; row += height) {
    for (Index col = 0; col < a.cols; col += width) {
      const Tile<T> block = a.block(row, col, std::min(height, a.rows - row), std::min(width, a.cols - col));
      for (Index first = 0; first < x.cols; first += max_block_columns) {
        const Index count = std::min(max_block_columns, x.cols - first);
        const Tile<T> sums{y.block(row, first, block.rows, count)};
        cpu::kernels<T>().update_vectors({&block, 1}, {x.block(col, first, block.cols, count)}, {&sums, 1}, scratch,
                                         serial_group);
      }
    }
  }
}

/// Y -= A X for a whole A.
template <Scalar T>
void subtract_general_product(const MatrixView<T>& a, const MatrixView<T>& x, const MatrixView<T>& y,
                              const Options& options, int workers) {
  if (x.cols > 2 * max_product_vectors) {
    std::ignore = dispatch<T>({.routine = Routine::gemm, .a = a, .b = x, .c = y, .alpha = -1, .beta = 1}, options);
    return;
  }
  const Index n = a.rows;
  const Index height = round_up(ceil_div(n, ceil_div(n, block_rows)), max_lane_count);
  constexpr Index scratch_bytes = cpu::get_vector_scratch_bytes<T>(block_rows, max_block_columns, block_rows);
  const Workspace memory(ceil_div(n, height) * scratch_bytes, Pages::small);
  const auto subtract_rows = [&](Index chunk) {
    const Index rows = std::min(height, n - chunk * height);
    subtract_block<T>({a.block(chunk * height, 0, rows, n)}, x, y.block(chunk * height, 0, rows, y.cols),
                      Scratch(memory.data() + chunk * scratch_bytes));
  };
  share_loop(workers, ceil_div(n, height), std::cref(subtract_rows));
}

/// The same for a triangle. Its chunks, and so its results, do not depend on the worker count.
template <Scalar T>
void subtract_symmetric_product(const SystemMatrix<T>& system, const MatrixView<T>& x, const MatrixView<T>& y,
                                const Options& options, int workers) {
  constexpr Index max_columns = 8;
  if (x.cols > 4 * max_columns) {
    const Routine routine = system.hermitian ? Routine::hemm : Routine::symm;
    const Uplo uplo = system.part == Part::lower ? Uplo::lower : Uplo::upper;
    std::ignore =
        dispatch<T>({.routine = routine, .a = system.a, .b = x, .uplo = uplo, .c = y, .alpha = -1, .beta = 1}, options);
    return;
  }
  const Index n = system.a.rows;
  const bool by_rows = system.a.layout == Layout::row_major;
  const cpu::Symmetric<T> a{by_rows ? system.a.transposed() : system.a,
                            (system.part == Part::lower) != by_rows ? Uplo::lower : Uplo::upper, system.hermitian};
  const Index chunk_count = std::clamp<Index>(n / 128, 1, 64);
  const Index ld = round_up(n, max_lane_count);
  const Workspace memory(chunk_count * ld * std::min(max_columns, x.cols) * Index{sizeof(T)});
  for (Index first = 0; first < x.cols; first += max_columns) {
    const Index count = std::min(max_columns, x.cols - first);
    const auto get_chunk_sums = [&](Index chunk) {
      return MatrixView<T>{reinterpret_cast<T*>(memory.data()) + chunk * ld * count, n, count, ld};
    };
    const auto subtract_chunk = [&](Index chunk) {
      std::fill_n(get_chunk_sums(chunk).data, ld * count, T(0));
      cpu::kernels<T>().subtract_symmetric_product({a, by_rows && system.hermitian, n * chunk / chunk_count,
                                                    n * (chunk + 1) / chunk_count, x.block(0, first, n, count),
                                                    y.block(0, first, n, count), get_chunk_sums(chunk)});
    };
    share_loop(workers, chunk_count, std::cref(subtract_chunk));
    for (Index chunk = 0; chunk < chunk_count; ++chunk) {
      for (Index col = 0; col < count; ++col) {
        T* const result = &y(0, first + col);
        std::transform(result, result + n, &get_chunk_sums(chunk)(0, col), result, std::plus{});
      }
    }
  }
}

/// The largest `size(row)`, or infinity if one is NaN.
template <class Size>
double find_maximum(Index rows, const Size& size) {
  // Sizes are not negative, so their bit patterns have the same order, with NaN last. Integers cut the latency.
  std::int64_t maximum = 0;
  for (Index row = 0; row < rows; ++row)
    maximum = std::max(maximum, std::bit_cast<std::int64_t>(std::fabs(double{size(row)})));
  return std::fmin(std::bit_cast<double>(maximum), std::numeric_limits<double>::infinity());
}

/// The largest `scale(magnitude(entries[row]), row)`. It is infinite only if an entry is not finite: where |re| + |im|
/// or the scaling overflows, the pass is repeated in `long double`.
template <Scalar T, class Scale>
long double compute_max_magnitude(const T* entries, Index rows, const Scale& scale) {
  const double size = find_maximum(rows, [&](Index row) { return scale(magnitude(entries[row]), row); });
  if (std::isfinite(size)) return size;
  long double wide_maximum = 0;
  for (Index row = 0; row < rows; ++row) {
    const long double wide_magnitude =
        static_cast<long double>(std::abs(std::real(entries[row]))) + std::abs(std::imag(entries[row]));
    if (!std::isfinite(wide_magnitude)) return size;
    wide_maximum = std::max(wide_maximum, scale(wide_magnitude, row));
  }
  return wide_maximum;
}

template <Scalar T>
long double compute_max_magnitude(const T* entries, Index rows) {
  return compute_max_magnitude(entries, rows, [](auto size, Index /*row*/) { return size; });
}

template <Scalar T, Scalar F>
class Refiner {
 public:
  Refiner(const RefinementOperators<T, F>& operators, const Equilibration<T>& equilibration, const MatrixView<T>& b,
          const RefinementOptions& options)
      : operators_(operators),
        equilibration_(equilibration),
        options_(options),
        b_(b),
        n_(b.rows),
        columns_(b.cols + (options.adds_random_column ? 1 : 0)),
        memory_(2 * Scratch::bytes<T>(n_ * columns_.size()) + Scratch::bytes<F>(n_ * columns_.size()) +
                Scratch::bytes<T>(n_)) {
    const Index count = std::ssize(columns_);
    Scratch scratch(memory_.data());
    x_ = {scratch.take<T>(n_ * count), n_, count};
    r_ = {scratch.take<T>(n_ * count), n_, count};
    w_ = {scratch.take<F>(n_ * count), n_, count};
    random_column_ = scratch.take<T>(n_);
    std::minstd_rand random;
    for (Index row = 0; options.adds_random_column && row < n_; ++row) {
      // Signs alone would be consistent with two equal rows half of the time.
      const Real size = 1 + static_cast<Real>(random() % 65536) / 65536;
      random_column_[row] = (random() % 512 < 256 ? size : -size) / equilibration.row_scales()[row];
    }
  }

  Refinement run(const MatrixView<T>& result) {
    for_each_column([this](Index col) {
      std::fill_n(&x_(0, col), n_, T(0));
      load_b(col);
      columns_[col].b_norm = compute_max_magnitude(&r_(0, col), n_);
      load_correction(col);
    });
    Refinement refinement;
    for (double previous = std::numeric_limits<double>::infinity();; ++refinement.steps) {
      operators_.solve(w_);
      for_each_column([this](Index col) { apply_correction(col); });
      operators_.subtract_product(x_, r_);
      for_each_column([this](Index col) { check_convergence(col); });
      const double error_ratio = find_maximum(r_.cols, [this](Index col) { return columns_[col].error_ratio; });
      refinement.converged = error_ratio <= 1;
      const double steps_needed = std::log(error_ratio) / std::log(previous / error_ratio);
      if (refinement.converged || !(error_ratio < previous / 2) ||
          refinement.steps + steps_needed >= options_.max_steps)
        break;
      previous = error_ratio;
    }
    refinement.backward_error = find_maximum(b_.cols, [this](Index col) { return columns_[col].backward_error; });
    if (!refinement.converged && !std::is_same_v<T, F>) return refinement;
    for_each_column([&](Index col) {
      for (Index row = 0; col < result.cols && row < n_; ++row) result(row, col) = x_(row, col);
    });
    return refinement;
  }

 private:
  using Real = RealOf<T>;

  struct Column {
    long double b_norm = 0;
    /// The residual's norm in the copy's scaling. The residual is normalized to about 1 for the solve.
    long double r_norm = 0;
    int exponent = 0;
    double backward_error = 0;
    /// The error divided by the tolerance.
    double error_ratio = 0;
  };

  template <class Body>
  void for_each_column(const Body& body) {
    constexpr Index min_shared_entries = 1 << 16;
    share_loop(n_ * r_.cols < min_shared_entries ? 1 : options_.workers, r_.cols, std::cref(body));
  }

  void load_b(Index col) {
    for (Index row = 0; row < n_; ++row) r_(row, col) = col < b_.cols ? b_(row, col) : random_column_[row];
  }

  /// In two steps, since the exponent may exceed the range of one factor.
  static std::pair<Real, Real> split_power_of_two(int exponent) {
    const Real half = std::ldexp(Real(1), exponent / 2);
    return {half, half * (exponent % 2 == 0 ? Real(1) : exponent > 0 ? Real(2) : Real(0.5))};
  }

  void load_correction(Index col) {
    const Real* const scales = equilibration_.row_scales().data();
    const T* const r = &r_(0, col);
    Column& column = columns_[col];
    column.r_norm = compute_max_magnitude(r, n_, [&](auto size, Index row) { return size * scales[row]; });
    column.exponent = column.r_norm > 0 && std::isfinite(column.r_norm) ? std::ilogb(column.r_norm) : 0;
    const auto [first, second] = split_power_of_two(-column.exponent);
    for (Index row = 0; row < n_; ++row)
      w_.data[row + col * n_] = static_cast<F>(r[row] * scales[row] * first * second);
  }

  void apply_correction(Index col) {
    const Real* const scales = equilibration_.col_scales().data();
    const auto [first, second] = split_power_of_two(columns_[col].exponent);
    for (Index row = 0; row < n_; ++row)
      x_.data[row + col * n_] += static_cast<T>(w_.data[row + col * n_]) * first * second * scales[row];
    load_b(col);
  }

  void check_convergence(Index col) {
    load_correction(col);
    const Real* const scales = equilibration_.col_scales().data();
    const T* const x = &x_(0, col);
    const T* const r = &r_(0, col);
    Column& column = columns_[col];
    const long double r_norm = compute_max_magnitude(r, n_);
    const long double ax_norm = equilibration_.original_infinity_norm() * compute_max_magnitude(x, n_);
    if (!std::isfinite(ax_norm)) {  // any residual would look small
      column.backward_error = column.error_ratio = std::numeric_limits<double>::infinity();
      return;
    }
    const auto unscale = [&](auto size, Index row) { return size / scales[row]; };
    const double scaled_error = equilibration_.is_equilibrated()
                                    ? static_cast<double>(column.r_norm / compute_max_magnitude(x, n_, unscale) /
                                                          equilibration_.infinity_norm())
                                    : 0;

    // LAPACK's bound, with a margin for these norms of complex numbers. Factors in full precision rarely gain by a
    // step. A caller who computes the residual again gets other roundings, which must not exceed the bound.
    const double bound =
        std::is_same_v<T, F> || is_complex<T> ? std::sqrt(n_) : std::max(std::sqrt(n_) - 2, std::sqrt(n_) / 2);
    const double tolerance = bound * std::numeric_limits<Real>::epsilon() / (is_complex<T> ? 4 : 2) *
                             (std::is_same_v<T, F> ? 4 : 1) * (col < b_.cols ? 1 : 1024);
    column.backward_error = r_norm == 0 ? 0 : static_cast<double>(r_norm / (ax_norm + column.b_norm));
    column.error_ratio = r_norm == 0 ? 0 : std::max(static_cast<double>(r_norm / ax_norm), scaled_error) / tolerance;
  }

  const RefinementOperators<T, F>& operators_;
  const Equilibration<T>& equilibration_;
  RefinementOptions options_;
  MatrixView<T> b_;
  Index n_;
  std::vector<Column> columns_;
  Workspace memory_;
  MatrixView<T> x_;
  MatrixView<T> r_;
  MatrixView<F> w_;
  T* random_column_;
};

}  // namespace

template <Scalar T, Scalar F>
Refinement refine(const RefinementOperators<T, F>& operators, const Equilibration<T>& equilibration,
                  const MatrixView<T>& b, const MatrixView<T>& x, const RefinementOptions& options) {
  if (b.rows == 0 || (b.cols == 0 && !options.adds_random_column)) return {.converged = true};
  return Refiner<T, F>(operators, equilibration, b, options).run(x);
}

template <Scalar T, Scalar F>
Refinement refine(const SystemMatrix<T>& system, const Equilibration<T>& equilibration, const Factors<F>& factors,
                  const MatrixView<T>& b, const MatrixView<T>& x, const RefinementOptions& options) {
  const auto solve = [&](const MatrixView<F>& vectors) { factors.solve(Transpose::none, vectors); };
  const auto subtract_product = [&](const MatrixView<T>& solution, const MatrixView<T>& residual) {
    system.part == Part::all ? subtract_general_product(system.a, solution, residual, factors.options, options.workers)
                             : subtract_symmetric_product(system, solution, residual, factors.options, options.workers);
  };
  return refine<T, F>({std::cref(solve), std::cref(subtract_product)}, equilibration, b, x, options);
}

#define TESSERA_INSTANTIATE_PAIR(T, F)                                                                              \
  template Refinement refine<T, F>(const RefinementOperators<T, F>&, const Equilibration<T>&, const MatrixView<T>&, \
                                   const MatrixView<T>&, const RefinementOptions&);                                 \
  template Refinement refine<T, F>(const SystemMatrix<T>&, const Equilibration<T>&, const Factors<F>&,              \
                                   const MatrixView<T>&, const MatrixView<T>&, const RefinementOptions&);
#define TESSERA_INSTANTIATE(T) TESSERA_INSTANTIATE_PAIR(T, T)
TESSERA_FOR_EACH_SCALAR(TESSERA_INSTANTIATE)
TESSERA_INSTANTIATE_PAIR(double, float)
TESSERA_INSTANTIATE_PAIR(std::complex<double>, std::complex<float>)

}  // namespace tessera
