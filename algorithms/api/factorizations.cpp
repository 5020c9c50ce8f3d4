#include <optional>
#include <tessera/blas.hpp>
#include <tessera/factorizations.hpp>

#include "algorithms/dispatch/arguments.hpp"
#include "algorithms/dispatch/memory_region.hpp"
#include "algorithms/dispatch/queue_context.hpp"
#include "algorithms/qr/scaling.hpp"
#include "algorithms/qr/stacked_qr.hpp"
#include "algorithms/solvers/cholesky_update.hpp"
#include "algorithms/solvers/determinant.hpp"
#include "algorithms/solvers/refinement.hpp"
#include "algorithms/solvers/structure.hpp"
#include "tiles/floating_point_guard.hpp"
#include "tiles/format.hpp"
#include "tiles/matrix.hpp"

namespace tessera {
namespace {

FunctionName get_class_name(Routine routine) {
  return {uses_cholesky(routine) ? "Cholesky" : uses_lu(routine) ? "LU" : "LDLT"};
}

template <Scalar T>
Routine select_ldlt_routine(Symmetry symmetry) {
  return is_complex<T> && symmetry == Symmetry::hermitian ? Routine::hetrf : Routine::sytrf;
}

constexpr Result no_factors{.info = -1, .plan = {}};

}  // namespace

template <Scalar T>
struct detail::FactorState {
  /// The triangle of the caller's matrix.
  Uplo input_uplo;
  Factors<T> factors;
  std::string vendor{};
  /// Square, and at least as large as A.
  Matrix<T> memory{0, 0};
  std::vector<int> pivots{};
  Equilibration<T> equilibration{};
  /// Of A, or empty once it has been updated.
  std::vector<double> col_sums{};
  Result result = no_factors;

  /// Points `factors` to this object's own members.
  void bind_members() {
    factors.a.data = memory.data;
    factors.pivots = pivots;
    factors.options.vendor = vendor;
  }

  [[nodiscard]] Index order() const { return factors.a.rows; }
  [[nodiscard]] FunctionName name() const { return get_class_name(factors.routine); }

  /// Accepts singular factors.
  void require_finished_factorization() const {
    if (result.info < 0)
      throw std::domain_error("tessera: " + name().name() +
                              ": there are no factors, since the last refactor threw or was cancelled");
  }

  void require_factors() const {
    if (result.info == 0) return;
    require_finished_factorization();
    throw std::domain_error("tessera: " + name().name() + ": A is " +
                            (uses_cholesky(factors.routine) ? "not positive definite" : "singular") + " at pivot " +
                            std::to_string(result.info));
  }

  [[nodiscard]] bool overlaps_memory(const MatrixView<const T>& view) const {
    return MemoryRegion::from_view<T>(memory).overlaps(MemoryRegion::from_view(view));
  }

  void check_output(const char* view_name, const MatrixView<T>& view) const {
    check_view(name(), view_name, view);
    if (overlaps_memory(view)) reject(name(), view_name, " overlaps the factors in memory");
  }

  /// Preserves the current factors.
  void reserve(Index n) {
    if (n <= memory.cols) return;
    Matrix<T> grown(get_copy_ld(n), n);
    const MatrixView<T> moved{grown.data, order(), order(), grown.ld, factors.a.layout};
    copy_entries(factors.a, moved);
    memory = std::move(grown);
    factors.a = moved;
  }

  /// Returns a copy of the X of an update, with at most n columns.
  [[nodiscard]] Matrix<T> copy_update(const MatrixView<const T>& x) const {
    require_factors();
    check_view(name(), "X", x);
    if (x.rows != order()) reject(name(), "X has ", x.rows, " rows, but A has ", order());
    if (!std::isfinite(find_max_part(as_argument(x)))) reject(name(), "X holds NaN or infinity");
    if (x.cols <= x.rows) return Matrix<T>(x);
    const Matrix<T> transpose(x.transposed());
    std::vector<T> tau(x.rows);
    if (!geqrf<T>(transpose, tau, factors.options)) throw std::domain_error("tessera: Cholesky: its job was cancelled");
    return Matrix<T>(copy_upper_part<T>(transpose).transposed());
  }

  /// Rotations run down the columns.
  const MatrixView<T>& make_column_major() {
    MatrixView<T>& l = factors.a;
    // All of the memory, since an earlier, larger factor must not remain above the diagonal.
    for (Index col = 0; l.layout == Layout::row_major && col < memory.cols; ++col) {
      for (Index row = col + 1; row < memory.cols; ++row) std::swap(memory(row, col), memory(col, row));
    }
    l.layout = Layout::column_major;
    return l;
  }

  [[nodiscard]] cpu::Symmetric<T> symmetric() const {
    return {factors.a, factors.uplo, factors.routine == Routine::hetrf};
  }
};

namespace {

/// Copies one triangle's mirror image into the other.
template <Scalar T>
void mirror_lower(const MatrixView<T>& a, bool hermitian) {
  constexpr Index block_size = 32;
  for (Index first = 0; first < a.rows; first += block_size) {
    for (Index row = first; row < a.rows; ++row) {
      for (Index col = first; col < std::min(row, first + block_size); ++col)
        a(col, row) = hermitian ? conjugate(a(row, col)) : a(row, col);
    }
  }
}

/// The default `Symmetry` would silently drop the imaginary parts of a complex symmetric matrix's diagonal.
template <Scalar T>
void check_real_diagonal(const FunctionName& name, const MatrixView<T>& a, Uplo uplo) {
  const Index index = find_non_real_diagonal_entry(a, uplo);
  if (index == a.rows) return;
  reject(name,
         format_text("A({0}, {0}) has the imaginary part {1}, so A is not Hermitian: pass Symmetry::symmetric for a "
                     "complex symmetric matrix",
                     index, std::imag(a(index, index))));
}

}  // namespace

template <Scalar T>
Factorization<T>::Factorization(Routine routine) noexcept : routine_(routine) {}

template <Scalar T>
Factorization<T>::Factorization(Routine routine, Uplo uplo, MatrixView<const T> a, const Options& options)
    : routine_(routine),
      state_(new detail::FactorState<T>{uplo, {routine, {}, {}, uplo, options}, std::string(options.vendor)}) {
  state_->bind_members();
  check_options(state_->name(), options);
  refactor(a);
}

template <Scalar T>
Factorization<T>::Factorization(const Factorization& other)
    : routine_(other.routine_), state_(other.state_ ? new detail::FactorState<T>(*other.state_) : nullptr) {
  if (state_) state_->bind_members();
}

template <Scalar T>
Factorization<T>& Factorization<T>::operator=(const Factorization& other) {
  return *this = Factorization(other);
}

template <Scalar T>
Factorization<T>::Factorization(Factorization&&) noexcept = default;
template <Scalar T>
Factorization<T>& Factorization<T>::operator=(Factorization&&) noexcept = default;
template <Scalar T>
Factorization<T>::~Factorization() = default;

template <Scalar T>
detail::FactorState<T>& Factorization<T>::state() const {
  if (state_) return *state_;
  throw std::domain_error(
      format_text("tessera: {}: there are no factors, since it was default-constructed or moved from",
                  get_class_name(routine_).name()));
}

template <Scalar T>
Index Factorization<T>::order() const {
  return factors().rows;
}

template <Scalar T>
const Result& Factorization<T>::result() const {
  return state_ ? state_->result : no_factors;
}

template <Scalar T>
MatrixView<const T> Factorization<T>::factors() const {
  return state_ ? state_->factors.a : MatrixView<T>{};
}

template <Scalar T>
const Result& Factorization<T>::refactor(MatrixView<const T> a) {
  if (!state_) state_.reset(new detail::FactorState<T>{Uplo::lower, {routine_, {}, {}, Uplo::lower, {}}});
  detail::FactorState<T>& state = *state_;
  Factors<T>& factors = state.factors;
  check_view(state.name(), "A", a);
  check_square(state.name(), "A", a);
  const FloatingPointGuard floating_point_guard;
  if (factors.routine == Routine::hetrf) check_real_diagonal(state.name(), as_argument(a), state.input_uplo);
  std::optional<Matrix<T>> unaliased;
  if (state.overlaps_memory(a)) a = unaliased.emplace(a);
  const Index n = a.rows;
  state.reserve(n);
  state.pivots.resize(n);
  state.result.info = -1;  // until the factorization completes

  // The copy has A's layout. For Cholesky, an upper triangle is the lower one of the transposed view, conjugated.
  const bool is_transposed = uses_cholesky(factors.routine) && state.input_uplo == Uplo::upper;
  const MatrixView<T> source = is_transposed ? as_argument(a).transposed() : as_argument(a);
  const bool changes_triangle = uses_cholesky(factors.routine) && factors.a.layout != source.layout;
  if (changes_triangle) std::fill_n(state.memory.data, state.memory.ld * state.memory.cols, T(0));
  factors.a = {state.memory.data, n, n, state.memory.ld, source.layout};
  factors.pivots = state.pivots;
  if (is_transposed) factors.uplo = Uplo::lower;
  const SystemMatrix<T> system{source, uses_lu(factors.routine) ? Part::all : to_part(factors.uplo),
                               factors.routine != Routine::sytrf};
  state.equilibration.copy(system, factors.a, false, count_pass_workers<T>(n, factors.options));
  state.col_sums.assign(state.equilibration.col_sums().begin(), state.equilibration.col_sums().end());
  const bool by_columns = factors.a.layout == Layout::column_major;
  for (Index k = 0; is_complex<T> && is_transposed && k < n; ++k) {
    conjugate_entries(by_columns ? factors.a.block(k, k, n - k, 1) : factors.a.block(k, 0, 1, k));
  }
  state.result = factors.factor();
  if (state.result.cancelled) state.result.info = -1;
  return state.result;
}

template <Scalar T>
void Factorization<T>::solve(MatrixView<T> b, Transpose transpose) const {
  state().require_factors();
  state_->check_output("B", b);
  if (b.rows != order()) reject(state_->name(), "B has ", b.rows, " rows, but A has ", order());
  state_->factors.solve(transpose, b);
}

template <Scalar T>
void Factorization<T>::inverse(MatrixView<T> result) const {
  state().require_factors();
  const auto& [routine, a, pivots, uplo, options] = state_->factors;
  state_->check_output("the result", result);
  if (result.rows != a.rows || result.cols != a.rows)
    reject(state_->name(), "the result is ", result.rows, " x ", result.cols, ", but A's order is ", a.rows);
  // `result` is often the caller's A, so it is written only once no allocation can fail.
  const Workspace memory(get_copy_ld(a.rows) * a.rows * Index{sizeof(T)});
  const MatrixView<T> x{reinterpret_cast<T*>(memory.data()), a.rows, a.rows, get_copy_ld(a.rows), result.layout};
  if (uses_bunch_kaufman(routine)) {
    std::fill_n(x.data, x.ld * a.rows, T(0));
    for (Index i = 0; i < a.rows; ++i) x(i, i) = 1;
    state_->factors.solve(Transpose::none, x);
  } else {
    copy_entries(a, x);
    std::ignore =
        dispatch<T>({.routine = uses_lu(routine) ? Routine::getri : Routine::potri, .a = x, .pivots = pivots}, options);
    if (uses_cholesky(routine)) mirror_lower(x, true);
  }
  copy_entries(x, result);
}

template <Scalar T>
double Factorization<T>::rcond() const {
  if (result().info != 0) return 0;
  const FloatingPointGuard floating_point_guard;
  const Factors<T>& factors = state_->factors;
  if (std::ssize(state_->col_sums) == order()) return factors.estimate_rcond(get_max_sum(state_->col_sums));
  // The same estimator gives 1 / ‖A‖₁ from products with L Lᴴ.
  const double inverse_norm =
      estimate_rcond_by_solves<T>(order(), 1, [&](Transpose /*transpose*/, const MatrixView<T>& x) {
        for (const Transpose transpose : {Transpose::conjugate, Transpose::none})
          std::ignore =
              trmm<T>(Side::left, Uplo::lower, transpose, Diagonal::non_unit, 1, factors.a, x, factors.options);
      });
  return factors.estimate_rcond(1 / inverse_norm);
}

template <Scalar T>
Cholesky<T>::Cholesky(MatrixView<const T> a, Uplo uplo, const Options& options)
    : Factorization<T>(Routine::potrf, uplo, a, options) {}

template <Scalar T>
double Cholesky<T>::log_determinant() const {
  this->state().require_factors();
  LogDeterminant<T> root;
  for (Index i = 0; i < this->order(); ++i) accumulate_factor(root, this->factors()(i, i));
  return 2 * root.log_abs;
}

template <Scalar T>
void Cholesky<T>::apply_l(MatrixView<T> b, Transpose transpose) const {
  this->state().require_factors();
  std::ignore = trmm<T>(Side::left, Uplo::lower, transpose, Diagonal::non_unit, 1, this->factors(), b,
                        this->state().factors.options);
}

template <Scalar T>
void Cholesky<T>::apply_l_inverse(MatrixView<T> b, Transpose transpose) const {
  this->state().require_factors();
  std::ignore = trsm<T>(Side::left, Uplo::lower, transpose, Diagonal::non_unit, 1, this->factors(), b,
                        this->state().factors.options);
}

template <Scalar T>
Result Cholesky<T>::append(MatrixView<const T> rows) {
  detail::FactorState<T>& state = this->state();
  state.require_factors();
  check_view(state.name(), "rows", as_argument(rows));
  const Index n = state.order();
  const Index k = rows.rows;
  if (rows.cols != n + k) reject(state.name(), k, " rows to append need ", n + k, " columns, but have ", rows.cols);
  std::optional<Matrix<T>> unaliased;
  if (state.overlaps_memory(rows)) rows = unaliased.emplace(rows);
  if (n + k > state.memory.cols) state.reserve(n + std::max(k, n / 4));  // so that single rows cost O(n²) each
  const Options& options = state.factors.options;
  const MatrixView<T> extended{state.memory.data, n + k, n + k, state.memory.ld, state.factors.a.layout};
  std::vector<double> sums = state.col_sums;
  sums.resize(n + k);
  for (Index col = 0; col < n + k; ++col) {
    for (Index row = std::max(n, col); row < n + k; ++row) {
      const T entry = extended(row, col) = rows(row - n, col);
      sums[col] += magnitude(entry);
      if (row != col) sums[row] += magnitude(entry);
    }
  }

  // [L 0; M N] has M = B L⁻ᴴ and N Nᴴ = C − M Mᴴ.
  const MatrixView<T> m = extended.block(n, 0, k, n);
  const MatrixView<T> corner = extended.block(n, n, k, k);
  std::ignore =
      trsm<T>(Side::right, Uplo::lower, Transpose::conjugate, Diagonal::non_unit, 1, state.factors.a, m, options);
  std::ignore = herk<T>(Uplo::lower, Transpose::none, -1, m, 1, corner, options);
  Result result = potrf(Uplo::lower, corner, options);
  if (result.cancelled) return result;
  if (result.info != 0) {
    result.info += static_cast<int>(n);
    return result;
  }
  state.factors.a = extended;
  if (std::ssize(state.col_sums) == n) state.col_sums = std::move(sums);
  return result;
}

template <Scalar T>
void Cholesky<T>::update(MatrixView<const T> x) {
  detail::FactorState<T>& state = this->state();
  const FloatingPointGuard floating_point_guard;
  const Matrix<T> copy = state.copy_update(x);
  update_cholesky(state.make_column_major(), copy, state.factors.options);
  state.col_sums.clear();
}

template <Scalar T>
Result Cholesky<T>::downdate(MatrixView<const T> x) {
  detail::FactorState<T>& state = this->state();
  const FloatingPointGuard floating_point_guard;
  const Matrix<T> copy = state.copy_update(x);
  if (!downdate_cholesky(state.make_column_major(), copy, state.factors.options))
    return {.info = 1, .plan = state.result.plan, .cancelled = detail::is_job_cancelled()};
  state.col_sums.clear();
  return {.plan = state.result.plan};
}

template <Scalar T>
void Cholesky<T>::remove(Index index) {
  detail::FactorState<T>& state = this->state();
  state.require_factors();
  const Index n = state.order();
  if (index < 0 || index >= n) reject(state.name(), "index is ", index, ", but must be from 0 to ", n - 1);
  const FloatingPointGuard floating_point_guard;
  const MatrixView<T> l = state.make_column_major();
  const Index next = index + 1;
  // The later rows keep their products with each other if the column joins their triangle.
  update_cholesky(l.block(next, next, n - next, n - next), Matrix<T>(l.block(next, index, n - next, 1)),
                  state.factors.options);
  for (Index col = 0; col + 1 < n; ++col) {
    const Index source = col < index ? col : col + 1;
    const Index first = std::max(col, index);
    std::copy(&l(first + 1, source), &l(n, source), &l(first, col));
  }
  state.factors.a = l.block(0, 0, n - 1, n - 1);
  state.col_sums.clear();
}

template <Scalar T>
LU<T>::LU(MatrixView<const T> a, const Options& options) : Factorization<T>(Routine::getrf, Uplo::lower, a, options) {}

template <Scalar T>
std::span<const int> LU<T>::pivots() const {
  return this->state().pivots;
}

template <Scalar T>
LogDeterminant<T> LU<T>::log_determinant() const {
  this->state().require_finished_factorization();
  LogDeterminant<T> product;
  for (Index i = 0; i < this->order(); ++i)
    accumulate_factor(product, pivots()[i] == i + 1 ? this->factors()(i, i) : -this->factors()(i, i));
  return product;
}

template <Scalar T>
LDLT<T>::LDLT(MatrixView<const T> a, Uplo uplo, Symmetry symmetry, const Options& options)
    : Factorization<T>(select_ldlt_routine<T>(symmetry), uplo, a, options) {}

template <Scalar T>
LDLT<T>::LDLT() noexcept : Factorization<T>(select_ldlt_routine<T>(Symmetry::hermitian)) {}

template <Scalar T>
std::span<const int> LDLT<T>::pivots() const {
  return this->state().pivots;
}

template <Scalar T>
LogDeterminant<T> LDLT<T>::log_determinant() const {
  this->state().require_finished_factorization();
  const cpu::Symmetric<T> d = this->state().symmetric();
  LogDeterminant<T> product;
  cpu::for_each_step(d, pivots().data(), [&](const cpu::PivotStep& step) {
    if (step.size == 1) return accumulate_factor(product, d.diagonal(step.first));
    // p s − q r = q r (p/q s/r − 1), which cannot overflow.
    const T corner = d(step.last, step.first);
    for (const T factor : {corner, d.mirror(corner),
                           d.diagonal(step.first) / corner * (d.diagonal(step.last) / d.mirror(corner)) - T(1)})
      accumulate_factor(product, factor);
  });
  if (d.hermitian && product.sign != T(0)) product.sign = std::real(product.sign) > 0 ? 1 : -1;
  return product;
}

template <Scalar T>
Inertia LDLT<T>::inertia(double tolerance) const {
  this->state().require_finished_factorization();
  const Factors<T>& factors = this->state().factors;
  if (is_complex<T> && factors.routine == Routine::sytrf)
    throw std::domain_error("tessera: LDLT: a complex symmetric matrix has no inertia");
  return tessera::inertia<T>(factors.uplo, factors.a, pivots(), tolerance);
}

#define TESSERA_INSTANTIATE(T)     \
  template class Factorization<T>; \
  template class Cholesky<T>;      \
  template class LU<T>;            \
  template class LDLT<T>;
TESSERA_FOR_EACH_SCALAR(TESSERA_INSTANTIATE)

}  // namespace tessera
