#include "algorithms/solvers/gpu_mixed.hpp"

#include "algorithms/dispatch/gpu_driver.hpp"
#include "algorithms/gpu/mixed_call.hpp"
#include "algorithms/solvers/gmres.hpp"

namespace tessera {
namespace {

/// Throws `std::runtime_error` with the reason why the factors are of no use.
template <Scalar T>
class GmresRefiner {
 public:
  GmresRefiner(gpu::MixedSystem& system, Index n, Layout layout) : system_(system), n_(n), layout_(layout) {}

  GpuRefinement run(const MatrixView<T>& b, const MatrixView<T>& x) {
    factor();
    std::vector<T> memory(n_ * gpu::max_mixed_vectors);
    const auto solve_correction = [&](const MatrixView<F>& correction) {
      const Index count = n_ * correction.cols;
      std::copy_n(correction.data, count, memory.data());
      solve(Transpose::none, {memory.data(), n_, correction.cols});
      std::transform(memory.data(), memory.data() + count, correction.data,
                     [](T entry) { return static_cast<F>(entry); });
    };
    const auto subtract_product = [&](const MatrixView<T>& solution, const MatrixView<T>& residual) {
      const MatrixView<T> product{memory.data(), n_, solution.cols};
      conjugate_if_row_major(solution);
      system_.multiply(is_row_major(), gpu::Block::from_view(solution), gpu::Block::from_view(product));
      conjugate_if_row_major(solution);
      conjugate_if_row_major(product);
      std::transform(residual.data, residual.data + n_ * solution.cols, product.data, residual.data, std::minus{});
    };
    constexpr int max_steps = 8;
    const Refinement refinement = refine<T, F>({solve_correction, subtract_product}, equilibration_, b, x,
                                               {.max_steps = max_steps, .workers = 1, .adds_random_column = true});
    if (!refinement.converged) throw std::runtime_error("refinement from single precision converged too slowly");
    // TF32 factors are too far from A for an estimate from their own solves.
    return {refinement, estimate_rcond_by_solves<T>(
                            n_, equilibration_.one_norm(),
                            [this](Transpose transpose, const MatrixView<T>& vectors) { solve(transpose, vectors); })};
  }

 private:
  using F = SinglePrecision<T>;

  [[nodiscard]] bool is_row_major() const { return layout_ == Layout::row_major; }

  /// The device then holds S = Aᵀ, so A x = conj(Sᴴ conj(x)) and Aᴴ x = conj(S conj(x)).
  void conjugate_if_row_major(const MatrixView<T>& vectors) const {
    if (is_complex<T> && is_row_major()) conjugate_entries(vectors);
  }

  void factor() {
    std::vector<double> row_sums(n_);
    std::vector<double> col_sums(n_);
    const bool has_factors = system_.factor(row_sums, col_sums);
    if (is_row_major()) std::swap(row_sums, col_sums);
    if (!equilibration_.accept_unscaled(std::move(row_sums), std::move(col_sums)))
      throw std::runtime_error("A is too badly scaled for single precision on a GPU, or is not finite");
    if (!has_factors) throw std::runtime_error("single precision met a bad pivot");
  }

  /// X = A⁻¹ X or A⁻ᴴ X, to five digits of the residual.
  void solve(Transpose transpose, const MatrixView<T>& x) {
    constexpr double tolerance = 1e-5;
    constexpr int max_iterations = 40;
    // Beyond this the rounding of the residual reaches the tolerance, and GMRES converges even for a singular A.
    constexpr double max_growth = 1e10;
    const bool is_adjoint = (transpose != Transpose::none) != is_row_major();
    const auto apply = [&](const MatrixView<T>& v, const MatrixView<T>& z, const MatrixView<T>& w) {
      system_.precondition(is_adjoint, gpu::Block::from_view(v), gpu::Block::from_view(z));
      system_.multiply(is_adjoint, gpu::Block::from_view(z), gpu::Block::from_view(w));
    };
    const auto compute_norm = [&](Index col) { return compute_euclidean_norm<T>(std::span(&x(0, col), n_)); };
    std::array<double, gpu::max_mixed_vectors> input_norms{};
    for (Index col = 0; col < x.cols; ++col) input_norms[col] = compute_norm(col);
    conjugate_if_row_major(x);
    if (!solve_by_gmres(x, tolerance, max_iterations, apply))
      throw std::runtime_error("GMRES from single precision converged too slowly");
    conjugate_if_row_major(x);
    for (Index col = 0; col < x.cols; ++col) {
      if (!(equilibration_.one_norm() * compute_norm(col) <= max_growth * input_norms[col]))
        throw std::runtime_error("A is too ill-conditioned for single precision");
    }
  }

  gpu::MixedSystem& system_;
  Index n_;
  Layout layout_;
  Equilibration<T> equilibration_;
};

}  // namespace

// The other path makes several passes over A on the host, which take longer than the factorization at any large order.
std::optional<Plan> select_mixed_gpu_plan(const Shape& shape, const Options& options) {
  constexpr Index min_order = 256;
  const Index vector_count = shape.right_hand_sides + 1;  // with refinement's random column
  if (shape.rows < min_order || vector_count > gpu::max_mixed_vectors) return std::nullopt;
  const Plan plan = select_plan(shape.make_square(shape.rows), options);
  return plan.shares.uses_gpus() && gpu::is_resident(plan) ? std::optional(plan) : std::nullopt;
}

template <Scalar T>
std::expected<GpuRefinement, std::string_view> solve_mixed_on_gpu(Routine factorization, const MatrixView<T>& a,
                                                                  const MatrixView<T>& b, const MatrixView<T>& x,
                                                                  const Plan& plan) {
  using gpu::tessera_run_mixed;
  std::vector<int> pivots(a.rows);
  const gpu::ResidentCall call = gpu::make_resident_call<T>(
      {.routine = factorization, .a = a.layout == Layout::column_major ? a : a.transposed(), .pivots = pivots}, plan);
  GpuRefinement result;
  try {
    drive_gpu(call.get_max_copy_count(), plan.workers, [&](CopyEngine& copies) {
      TESSERA_FROM_GPU_MODULE(tessera_run_mixed)(call, copies, [&](gpu::MixedSystem& system) {
        result = GmresRefiner<T>(system, a.rows, a.layout).run(b, x);
      });
    });
  } catch (const std::runtime_error& error) {
    return std::unexpected(cuda::intern_string(error.what()));
  }
  report_if_verbose({factorization, precision_letter<SinglePrecision<T>>, a.rows, a.cols}, {.plan = plan});
  return result;
}

template decltype(solve_mixed_on_gpu<double>) solve_mixed_on_gpu<double>;
template decltype(solve_mixed_on_gpu<std::complex<double>>) solve_mixed_on_gpu<std::complex<double>>;

}  // namespace tessera
