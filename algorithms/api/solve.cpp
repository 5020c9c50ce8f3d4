#include <tessera/solve.hpp>

#include "algorithms/band/band_solver.hpp"
#include "algorithms/dispatch/arguments.hpp"
#include "algorithms/dispatch/queue_context.hpp"
#include "algorithms/solvers/gpu_mixed.hpp"
#include "algorithms/solvers/mixed.hpp"
#include "algorithms/solvers/refinement.hpp"
#include "algorithms/solvers/structure.hpp"
#include "tiles/floating_point_guard.hpp"
#include "tiles/matrix.hpp"

namespace tessera {
namespace {

using detail::is_job_cancelled;

template <Scalar T>
class Solver {
 public:
  Solver(const MatrixView<T>& a, const MatrixView<T>& b, const Options& options)
      : a_(a),
        b_(b),
        options_(options),
        n_(a.rows),
        workers_(count_pass_workers<T>(n_, options)),
        pivots_(n_),
        x_(n_, b.cols),
        memory_(get_copy_ld(n_) * n_ * Index{sizeof(T)}) {}

  Solution run(const MatrixView<T>& x) {
    const Structure structure = options_.structure == Structure::automatic ? detect_structure() : options_.structure;
    if (structure == Structure::lower_triangular || structure == Structure::upper_triangular) {
      solve_triangular(structure == Structure::lower_triangular ? Uplo::lower : Uplo::upper);
    } else if (structure == Structure::general || !try_symmetric(structure)) {
      // LU finds a zero pivot in many singular matrices that rounding hides from the others.
      try_factorization(Routine::getrf);
    }
    if (is_job_cancelled()) finish_with(Status::cancelled);
    if (solution_.status < Status::singular) copy_entries(x_, x);
    return solution_;
  }

 private:
  static constexpr double epsilon = std::numeric_limits<RealOf<T>>::epsilon();
  static constexpr bool has_lower_precision = !std::is_same_v<T, SinglePrecision<T>>;

  [[nodiscard]] Shape get_shape(Routine routine) const { return {routine, precision_letter<T>, n_, n_, b_.cols}; }

  /// Whether the profile has measured one routine as faster than another at this size, if it has both.
  [[nodiscard]] std::optional<bool> is_measured_faster(Routine routine, Routine other) const {
    const Environment& environment = Environment::current();
    const int max_workers = environment.get_max_workers(options_);
    const auto predict_seconds = [&](Routine candidate) {
      return environment.tuning.predict_seconds(get_shape(candidate).make_square(n_), max_workers,
                                                get_platform(precision_letter<T>));
    };
    const auto [routine_seconds, other_seconds] = std::pair(predict_seconds(routine), predict_seconds(other));
    return routine_seconds && other_seconds ? std::optional(*routine_seconds < *other_seconds) : std::nullopt;
  }

  [[nodiscard]] bool is_on_gpus(Routine routine) const {
    return select_plan(get_shape(routine).make_square(n_), options_).shares.uses_gpus();
  }

  /// Bunch-Kaufman has half of LU's flops, but its panels cost more and do not overlap its updates. So it is slower
  /// for small matrices and on many workers.
  [[nodiscard]] bool is_faster_than_lu(Routine factorization) const {
    constexpr Index min_order = 256;
    constexpr int max_workers = 4;
    const Routine solver = factorization == Routine::hetrf ? Routine::hesv : Routine::sysv;
    return !is_on_gpus(Routine::getrf) &&
           is_measured_faster(solver, Routine::gesv).value_or(n_ >= min_order && workers_ <= max_workers);
  }

  /// Single precision saves half of the factorization, and each column of B costs a few passes over A. A GPU's
  /// factorization takes less time than the host needs for those.
  [[nodiscard]] bool prefers_mixed(Routine factorization) const {
    const bool lu = factorization == Routine::getrf;
    const Index min_order = (lu ? 1000 : 2500) / (is_complex<T> ? 3 : 1);
    if (b_.cols > 1 + n_ / (lu ? 100 : 200) || is_on_gpus(factorization)) return false;
    if (uses_bunch_kaufman(factorization)) return n_ >= min_order;
    return is_measured_faster(lu ? Routine::gesv_mixed : Routine::posv_mixed, lu ? Routine::gesv : Routine::posv)
               .value_or(n_ >= min_order) &&
           n_ >= min_order / 2;
  }

  /// Whether only one triangle of A may be read.
  [[nodiscard]] bool has_given_structure() const { return options_.structure != Structure::automatic; }

  Structure detect_structure() {
    if (n_ > 1 && is_triangular(a_, Part::lower)) return Structure::lower_triangular;
    if (n_ > 1 && is_triangular(a_, Part::upper)) return Structure::upper_triangular;
    match_ = compare_with_transpose<is_complex<T>>(a_, workers_);
    if (match_ != Match::none) return has_positive_diagonal(a_) ? Structure::positive_definite : Structure::hermitian;
    if (is_complex<T>) match_ = compare_with_transpose<false>(a_, workers_);
    return match_ == Match::none ? Structure::general : Structure::symmetric;
  }

  void solve_triangular(Uplo uplo) {
    uplo_ = uplo;
    Matrix<T> triangle;
    if (has_given_structure()) {  // the norms and the residuals read all of A
      triangle = Matrix<T>(n_, n_);
      const MatrixView<T> copy{triangle.data, n_, n_, n_, a_.layout};
      const bool is_stored_lower = (uplo == Uplo::lower) == (a_.layout == Layout::column_major);
      for (Index line = 0; line < n_; ++line) {
        const auto [first, last] = is_stored_lower ? std::pair(line, n_) : std::pair(Index{0}, line + 1);
        std::copy_n(a_.data + first + line * a_.ld, last - first, copy.data + first + line * n_);
      }
      a_ = copy;
    }
    try_precision<T>(Routine::trtrs);
  }

  /// Returns false if LU must be tried.
  bool try_symmetric(Structure structure) {
    hermitian_ = structure != Structure::symmetric || !is_complex<T>;
    // The triangle that is stored as a lower one is the faster to factor.
    uplo_ = a_.layout == Layout::column_major || has_given_structure() ? Uplo::lower : Uplo::upper;
    if (structure == Structure::positive_definite && try_factorization(Routine::potrf)) return true;
    const Routine indefinite = hermitian_ && is_complex<T> ? Routine::hetrf : Routine::sytrf;
    return (has_given_structure() || (!requires_last_method_ && is_faster_than_lu(indefinite))) &&
           try_factorization(indefinite);
  }

  /// Returns false if another method must be tried.
  bool try_factorization(Routine factorization) {
    if constexpr (has_lower_precision) {
      if (!requires_last_method_ && try_mixed_on_gpu(factorization)) return true;
      if (!requires_last_method_ && prefers_mixed(factorization) && try_precision<SinglePrecision<T>>(factorization))
        return true;
    }
    return try_precision<T>(factorization);
  }

  /// It only accepts a solution. The host's methods diagnose every other case.
  bool try_mixed_on_gpu(Routine factorization) {
    const bool lu = factorization == Routine::getrf;
    if (!lu && (factorization != Routine::potrf || has_given_structure())) return false;
    const std::optional<Plan> plan = select_mixed_gpu_plan(get_shape(factorization), options_);
    if (!plan) return false;
    const auto result = solve_mixed_on_gpu<T>(factorization, a_, b_, x_, *plan);
    if (!result) return fall_back(result.error());
    solution_ = {.method = lu ? Method::lu : Method::cholesky,
                 .mixed = true,
                 .iterations = result->refinement.steps,
                 .backward_error = result->refinement.backward_error,
                 .rcond = result->rcond,
                 .fallback = fallback_,
                 .plan = *plan};
    return set_status(result->refinement, false);
  }

  bool fall_back(std::string_view reason) {
    fallback_ = reason;
    return false;
  }

  template <Scalar F>
  bool try_precision(Routine factorization) {
    constexpr bool mixed = !std::is_same_v<F, T>;
    const bool lu = factorization == Routine::getrf;
    const bool is_symmetric = !lu && factorization != Routine::trtrs;
    const bool is_last_method =
        !mixed && (!is_symmetric || (has_given_structure() && uses_bunch_kaufman(factorization)));
    solution_ = {.method = !is_symmetric                  ? (lu ? Method::lu : Method::triangular)
                           : uses_cholesky(factorization) ? Method::cholesky
                                                          : Method::ldlt,
                 .mixed = mixed,
                 .fallback = fallback_};

    const Factors<F> factors{factorization,
                             {reinterpret_cast<F*>(memory_.data()), n_, n_, get_copy_ld(n_), a_.layout},
                             pivots_,
                             uplo_,
                             options_};
    const SystemMatrix<T> system{a_, is_symmetric ? to_part(uplo_) : Part::all, hermitian_};
    equilibration_.copy(system, factors.a, true, workers_);
    solution_.equilibrated = equilibration_.is_equilibrated();
    if (!equilibration_.is_finite()) return finish_with(Status::not_finite);

    const Result result = factors.factor();
    solution_.plan = result.plan;
    if (result.cancelled) return finish_with(Status::cancelled);
    if (result.info != 0) {
      if (mixed) return fall_back("single precision met a bad pivot");
      if (factorization == Routine::potrf) return fall_back("A is not positive definite");
      solution_.info = result.info;
      return is_last_method ? finish_with(Status::singular) : fall_back("Bunch-Kaufman met a zero pivot");
    }

    const int max_steps = mixed ? get_max_refinement_steps(get_shape(factorization)) : 5;
    // A few residuals are bound by reading A, and many by the product's kernel.
    const bool uses_triangle = has_given_structure() || (match_ == Match::exact && b_.cols <= max_product_vectors);
    const SystemMatrix<T> residual_matrix = uses_triangle ? system : SystemMatrix<T>{a_};
    const Refinement refinement =
        refine<T, F>(residual_matrix, equilibration_, factors, b_, x_, {max_steps, workers_, mixed});
    if (mixed && !refinement.converged) return fall_back("refinement from single precision converged too slowly");
    if (is_symmetric && match_ == Match::within_rounding && !refinement.converged) {
      requires_last_method_ = true;
      return fall_back("A is not symmetric enough for refinement to converge");
    }
    solution_.iterations = refinement.steps;
    solution_.backward_error = refinement.backward_error;
    solution_.rcond = factors.estimate_rcond(equilibration_.one_norm());
    // An A that is singular to working precision is accepted only if scaling keeps half of the digits of X.
    const auto unscaled_norm = static_cast<double>(equilibration_.original_one_norm());
    if (solution_.equilibrated && solution_.rcond < std::sqrt(epsilon) && std::isfinite(unscaled_norm)) {
      if constexpr (mixed) {
        return fall_back("A is too ill-conditioned for single precision");
      } else {
        const double unscaled_rcond =
            factors.estimate_rcond(unscaled_norm, equilibration_.row_scales(), equilibration_.col_scales());
        if (unscaled_rcond < epsilon) solution_.rcond = std::min(solution_.rcond, unscaled_rcond);
      }
    }
    return set_status(refinement, is_last_method);
  }

  bool set_status(const Refinement& refinement, bool is_last_method) {
    Status status = Status::success;
    if (!refinement.converged && refinement.backward_error > 10 * static_cast<double>(n_) * epsilon)
      status = Status::inaccurate;
    if (solution_.rcond < epsilon) status = Status::ill_conditioned;
    if (!std::isfinite(refinement.backward_error)) status = Status::not_finite;
    if (status == Status::success || is_last_method) return finish_with(status);
    requires_last_method_ = true;
    if (status == Status::not_finite) return fall_back("B or the first solution is not finite");
    return fall_back("a symmetric or single-precision factorization found A nearly singular, or was inaccurate");
  }

  bool finish_with(Status status) {
    solution_.status = status;
    if (status >= Status::singular) solution_.backward_error = std::numeric_limits<double>::infinity();
    return true;
  }

  MatrixView<T> a_;
  MatrixView<T> b_;
  const Options& options_;
  Index n_;
  int workers_;
  Match match_ = Match::exact;
  bool hermitian_ = false;
  Uplo uplo_ = Uplo::lower;
  /// Set once a cheaper method has found A nearly singular.
  bool requires_last_method_ = false;
  std::string_view fallback_;
  std::vector<int> pivots_;
  Matrix<T> x_;
  /// Reused for each method's factors. Pages that single precision leaves untouched cost nothing.
  Workspace memory_;
  Equilibration<T> equilibration_;
  Solution solution_;
};

}  // namespace

template <Scalar T>
Solution solve(ConstMatrixView<T> a, ConstMatrixView<T> b, MatrixView<T> x, const Options& options) {
  const FunctionName name{"solve"};
  if (!detail::begin_solver_job<T>(options, as_argument(a), as_argument(b), x)) return {.status = Status::cancelled};
  check_view(name, "A", a);
  check_view(name, "B", b);
  check_view(name, "X", x);
  check_system(name, a, b);
  check_same_size(name, "X", x, "B", b);
  check_options(name, options);
  const FloatingPointGuard floating_point_guard;
  // The dense methods diagnose what the band solver does not solve accurately.
  if (const auto band = options.structure == Structure::automatic ? find_narrow_band(as_argument(a)) : std::nullopt) {
    if (const Solution solution = solve_band_system(*band, as_argument(b), x, options, false)) return solution;
  }
  return Solver<T>(as_argument(a), as_argument(b), options).run(x);
}

#define TESSERA_INSTANTIATE(T) \
  template Solution solve<T>(ConstMatrixView<T>, ConstMatrixView<T>, MatrixView<T>, const Options&);
TESSERA_FOR_EACH_SCALAR(TESSERA_INSTANTIATE)

}  // namespace tessera
