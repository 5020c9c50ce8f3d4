#include "algorithms/solvers/mixed.hpp"

#include <optional>

#include "algorithms/solvers/refinement.hpp"
#include "tiles/matrix.hpp"

namespace tessera {
namespace {

/// LAPACK's ITER, and its meaning.
struct Fallback {
  int code;
  std::string_view note;
};

template <Scalar T, Routine Name>
std::optional<Fallback> try_single_precision(const MixedSolver<T, Name>& arguments, const Options& options,
                                             Result& result) {
  using F = SinglePrecision<T>;
  const Shape shape = arguments.get_shape();
  const Index n = shape.rows;
  // LAPACK's bound on the residual is then hardly more than the residual's own rounding.
  if (n > 0 && n <= 4) return {{-1, "it factored in full precision, since A is tiny"}};
  if (arguments.b.cols > std::max<Index>(16, n / 10))
    return {{-1, "it factored in full precision, since refining so many right-hand sides would take longer"}};

  std::optional<Workspace> memory;
  MatrixView<F> narrow{arguments.narrow.data(), n, n, n, arguments.a.layout};
  // The caller's workspace has no padding, which at some orders costs more than new memory does.
  if (std::ssize(arguments.narrow) < n * n || (n >= 256 && n % 128 == 0)) {
    narrow.ld = get_copy_ld(n);
    narrow.data = reinterpret_cast<F*>(memory.emplace(narrow.ld * n * Index{sizeof(F)}).data());
  }
  const bool cholesky = uses_cholesky(Name);
  const SystemMatrix<T> system{arguments.a, cholesky ? to_part(arguments.uplo) : Part::all, cholesky};
  const int workers = count_pass_workers<T>(n, options);
  Equilibration<T> equilibration;
  equilibration.copy(system, narrow, true, workers);
  if (!equilibration.is_finite()) return {{-2, "it factored in full precision, since A is not finite"}};

  const Factors<F> factors{get_factorization(Name), narrow, arguments.pivots, arguments.uplo, options};
  result = factors.factor();
  if (result.info != 0) return {{-3, "it factored in full precision, since single precision met a bad pivot"}};
  const Refinement refinement =
      refine(system, equilibration, factors, arguments.b, arguments.x, {get_max_refinement_steps(shape), workers});
  if (!refinement.converged) return {{-31, "it factored in full precision, since refinement converged too slowly"}};
  result.iterations = refinement.steps;
  return std::nullopt;
}

}  // namespace

int get_max_refinement_steps(const Shape& shape) {
  const Index break_even_steps = shape.rows / (100 * ceil_div(std::max<Index>(1, shape.right_hand_sides), 4));
  return static_cast<int>(std::clamp<Index>(break_even_steps, 10, 30));
}

template <Scalar T, Routine Name>
Result MixedSolver<T, Name>::run_driver(const Options& options) const {
  Result result;
  if constexpr (!std::is_same_v<T, SinglePrecision<T>>) {
    const std::optional<Fallback> fallback = try_single_precision(*this, options, result);
    if (!fallback) return result;
    copy_entries<T>(b, x);
    result = dispatch<T>({uses_cholesky(routine) ? Routine::posv : Routine::gesv, a, x, pivots, uplo}, options);
    result.iterations = fallback->code;
    result.plan.note = fallback->note;
  }
  return result;
}

#define TESSERA_INSTANTIATE(T)                                                           \
  template Result MixedSolver<T, Routine::gesv_mixed>::run_driver(const Options&) const; \
  template Result MixedSolver<T, Routine::posv_mixed>::run_driver(const Options&) const;
TESSERA_FOR_EACH_SCALAR(TESSERA_INSTANTIATE)

}  // namespace tessera
