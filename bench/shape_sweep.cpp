#include "bench/compare_modes.hpp"

#include <ranges>
#include <set>

#include "autotune/interleaved_timing.hpp"
#include "bench/comparison_report.hpp"
#include "bench/program.hpp"
#include "tiles/format.hpp"

namespace tessera::bench {
namespace {

struct SweepCase {
  Shape shape;
  Variant variant{};
  double speed_up = 0;
  Plan plan{};
};

std::vector<SweepCase> list_cases(const Shape& square) {
  const Routine routine = square.routine;
  const Index n = square.rows;
  std::vector<SweepCase> cases{{square, {.layout = Layout::row_major}}};
  const auto add = [&](Index rows, Index cols, Index right_hand_sides) {
    const Shape shape{routine, square.precision, rows, cols, right_hand_sides};
    cases.push_back({shape});
    if (has_triangle(routine) || is_rank_update(routine)) cases.push_back({shape, {.uplo = Uplo::upper}});
    if ((only_solves(routine) && uses_lu(routine)) || (get_family(routine) == Family::triangular && uses_b(routine)))
      cases.push_back({shape, {.transpose = Transpose::conjugate}});
  };
  const bool has_free_columns = square.right_hand_sides > 0 && !is_rank_update(routine);
  for (const Index columns : has_free_columns ? std::set<Index>{1, 3, 4, 13, n} : std::set{square.right_hand_sides})
    add(n, n, columns);
  for (const Index aspect_ratio : {3, 40}) {
    const Index thin = ceil_div(n, aspect_ratio);
    if (is_general_factorization(routine)) add(3 * n, thin, 0), add(thin, 3 * n, 0);
    if (is_blas(routine) && !has_triangle(routine)) add(n, thin, n);
    if (is_general_product(routine)) add(thin, n, n);
  }
  return cases;
}

/// The vendor has no row-major interface, so it gets the same problem in column-major layout.
template <Scalar T>
void time_case(SweepCase& sweep_case, const Options& options, std::string_view vendor, int round_count) {
  auto& [shape, variant, speed_up, plan] = sweep_case;
  BenchmarkProblem<T> benchmark(shape, variant);
  BenchmarkProblem<T> vendor_benchmark(shape, {variant.uplo, variant.transpose});
  const std::vector<Options> baselines = list_vendor_options(shape, options, vendor);
  const auto samples = autotune::measure_interleaved(2, round_count, [&](std::size_t index) {
    const auto timings =
        index == 0 ? time_options(benchmark, {options}, 1) : time_options(vendor_benchmark, baselines, 1);
    return std::ranges::min(timings, {}, &Timing::seconds);
  });
  const Timing fastest = std::ranges::min(samples[0], {}, &Timing::seconds);
  if (!(fastest.residual < 1000 * std::numeric_limits<RealOf<T>>::epsilon()))
    throw std::runtime_error(format_text("{} at {} x {} has the excessive residual {:.2e}", shape.name(), shape.rows,
                                         shape.cols, fastest.residual));
  speed_up = std::ranges::min(samples[1], {}, &Timing::seconds).seconds / fastest.seconds;
  plan = fastest.plan;
}

}  // namespace

void run_shape_sweep(const std::vector<Shape>& squares, const Options& options, std::string_view vendor,
                     int round_count) {
  std::vector<SweepCase> cases;
  for (const Shape& square : squares) cases.append_range(list_cases(square));
  for (SweepCase& sweep_case : cases) {
    const Progress progress(sweep_case.shape, &sweep_case - cases.data(), cases.size());
    with_scalar(sweep_case.shape.precision,
                [&]<Scalar T>(T) { time_case<T>(sweep_case, options, vendor, round_count); });
  }
  std::ranges::stable_sort(cases, {}, &SweepCase::speed_up);
  log_message("speed-up  routine              A  columns  layout      plan");
  for (const auto& [shape, variant, speed_up, plan] : cases) {
    const char* const form = variant.layout == Layout::row_major    ? "row-major"
                             : variant.uplo == Uplo::upper          ? "upper"
                             : variant.transpose != Transpose::none ? "transposed"
                                                                    : "";
    print_line("{:>8.2f}  {:<8}{:>14}{:>9}  {:<11} {}", speed_up, shape.name(),
               format_text("{} x {}", shape.rows, shape.cols), shape.right_hand_sides, form, describe(plan));
  }
  print_line("{:>8.2f}  is the geometric mean of these {}",
             compute_geometric_mean(cases | std::views::transform(&SweepCase::speed_up)), cases.size());
}

}  // namespace tessera::bench
