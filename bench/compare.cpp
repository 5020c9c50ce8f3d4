// Times the backends side by side.
#include "autotune/benchmark_process.hpp"
#include "bench/command_line.hpp"
#include "bench/compare_modes.hpp"
#include "bench/comparison_report.hpp"
#include "bench/output_files.hpp"
#include "bench/program.hpp"
#include "bench/scaling.hpp"
#include "bench/sizes.hpp"
#include "bench/trace_export.hpp"
#include "bench/user_matrix.hpp"
#include "scheduler_cfg/environment.hpp"
#include "scheduler_cfg/profile/locations.hpp"
#include "tiles/atomic_file.hpp"
#include "tiles/format.hpp"
#include "tiles/vendor/lapack.hpp"

namespace tessera::bench {
namespace {

struct Flags {
  std::vector<std::string> routines;
  std::vector<std::string> sizes{"100", "250", "500", "1000", "2000", "4000"};
  std::optional<std::string> matrix_path;
  std::optional<std::string> csv_path;
  std::optional<std::string> html_path;
  std::optional<std::string> trace_path;
  std::optional<std::string> dot_path;
  bool explain = false;
  bool survey = false;
  std::string vendor{vendor::Lapack::default_library_name};
  std::optional<Index> right_hand_sides;
  Index order = 20000;
  int aspect = 1;
  std::string uplo = "L";
  int round_count = 3;
  std::vector<int> scaling;
  std::vector<std::string> machines;
  std::vector<int> predicted_cores;
  std::vector<double> link{Link{}.bytes_per_second / 1e9, Link{}.latency_seconds * 1e6};
  std::optional<std::string> disk_directory;
  double resident_fraction = 0.25;
  Options options;
};

/// All problems to time. Invalid ones are rejected before any timing.
std::vector<Shape> list_shapes(const Flags& flags, const std::optional<UserMatrix>& matrix) {
  std::vector<std::string> names = flags.routines;
  if (names.empty() && (flags.disk_directory || !flags.machines.empty() || !flags.predicted_cores.empty()))
    names = {"dpotrf", "dgetrf"};
  if (names.empty())
    names = matrix ? matrix->list_default_routines() : std::vector<std::string>{"dpotrf", "dgetrf", "dgesv"};
  std::vector<Shape> shapes;
  for (Shape shape : parse_routines(names)) {
    for (const Index n : matrix ? std::vector{matrix->header().cols} : expand_sizes(flags.sizes)) {
      shape = shape.make_square(matrix ? matrix->header().rows : n);
      if (matrix) shape.cols = n;
      if (uses_band(shape.routine)) shape.rows = shape.cols = flags.order;
      if (uses_band(shape.routine) && !matrix && n >= flags.order)
        throw std::invalid_argument(
            format_text("--sizes has the bandwidth {}, which must be below --order {}", n, flags.order));
      if (flags.aspect > 1) {
        check_routines(
            {shape}, [](Routine routine) { return uses_qr(routine) || is_general_factorization(routine); }, "--aspect");
        shape.rows *= flags.aspect;
      }
      if (flags.right_hand_sides && shape.right_hand_sides > 0 && !is_rank_update(shape.routine))
        shape.right_hand_sides = *flags.right_hand_sides;
      if (matrix) matrix->check_supports(shape);
      shapes.push_back(shape);
    }
  }
  return shapes;
}

template <Scalar T>
BenchmarkProblem<T> make_benchmark(const Shape& shape, const Flags& flags, const std::optional<UserMatrix>& matrix) {
  const Variant variant{flags.uplo == "L" ? Uplo::lower : Uplo::upper};
  return matrix ? BenchmarkProblem<T>(shape, matrix->convert_to<T>(), variant) : BenchmarkProblem<T>(shape, variant);
}

/// The trace and the graph of one call on the tiled backend.
void export_tasks(const Shape& shape, const Flags& flags, const std::optional<UserMatrix>& matrix) {
  Options options = flags.options;
  options.backend = Backend::tiled;
  if (!options.gpus) options.workers = count_reserved_cores(options);
  with_scalar(shape.precision, [&]<Scalar T>(T) {
    const Plan plan = select_plan(shape, options);
    const std::string title = format_text("{}, n = {}, NB {}", shape.name(), shape.cols, plan.nb);
    if (flags.dot_path) write_dot(*flags.dot_path, title, record_graph(shape, plan));
    if (!flags.trace_path) return;
    BenchmarkProblem<T> benchmark = make_benchmark<T>(shape, flags, matrix);
    dag::Trace trace;
    for (int call = 0; call < 2; ++call) {  // the first starts the runtime
      benchmark.time([&](const Problem<T>& problem) { return execute(problem, plan, {.trace = &trace}); });
    }
    write_trace(*flags.trace_path, title, trace);
  });
}

void run_scaling_benchmarks(const std::vector<Shape>& shapes, const Flags& flags,
                            const std::optional<UserMatrix>& matrix, std::string_view vendor) {
  flags.options.gpus ? print_gpu_header() : print_scaling_header();
  for (const Shape& shape : shapes) {
    with_scalar(shape.precision, [&]<Scalar T>(T) {
      BenchmarkProblem<T> benchmark = make_benchmark<T>(shape, flags, matrix);
      flags.options.gpus ? benchmark_gpus(benchmark, flags.options, flags.round_count)
                         : benchmark_core_counts(benchmark, flags.options, vendor, flags.scaling, flags.round_count);
    });
  }
}

void run_benchmarks(const std::vector<Shape>& shapes, const Flags& flags, const std::optional<UserMatrix>& matrix) {
  const auto& lapack = vendor::Lapack::open(resolve_library_name(flags.vendor));
  if (const auto status = lapack.get_status(); !status)
    throw std::runtime_error("there is no vendor to compare with: " + std::string(status.error()));
  // OpenBLAS's threads map their buffers at start-up, and retry forever if a matrix has exhausted the address space.
  autotune::wait_until_threads_idle();
  if (!flags.options.gpus) print_backends(lapack);
  if (flags.options.gpus || !flags.scaling.empty()) return run_scaling_benchmarks(shapes, flags, matrix, lapack.name());
  if (flags.survey) return run_shape_sweep(shapes, flags.options, lapack.name(), flags.round_count);
  print_header();
  std::vector<BackendComparison> comparisons;
  for (const Shape& shape : shapes) {
    with_scalar(shape.precision, [&]<Scalar T>(T) {
      const Progress progress(shape, comparisons.size(), shapes.size());
      BenchmarkProblem<T> benchmark = make_benchmark<T>(shape, flags, matrix);
      comparisons.push_back(compare_backends(benchmark, flags.options, lapack.name(), flags.round_count));
    });
    print_row(comparisons.back());
    // A regular file is rewritten after each row, so that an interrupted run keeps its results.
    const bool last = comparisons.size() == shapes.size();
    if (flags.csv_path && (last || !is_stream(*flags.csv_path))) write_csv(*flags.csv_path, comparisons);
  }
  if (flags.html_path) write_html_report(*flags.html_path, comparisons, lapack);
}

void run(Flags flags) {
  std::vector<std::string> inputs{flags.matrix_path.value_or(""), flags.vendor};
  for (const auto& profile : list_profile_locations(std::getenv)) inputs.push_back(profile);
  prepare_outputs({&flags.csv_path, &flags.html_path, &flags.trace_path, &flags.dot_path}, inputs);
  std::optional<UserMatrix> matrix;
  if (flags.matrix_path) matrix.emplace(*flags.matrix_path);
  const std::vector<Shape> shapes = list_shapes(flags, matrix);
  if (flags.trace_path && is_driver(shapes.back().routine))
    throw std::invalid_argument(
        format_text("--trace shows one graph, and {} runs several: trace its factorization", shapes.back().name()));
  if (flags.options.gpus && !flags.explain) check_routines(shapes, is_required_of_vendor, "--gpus");
  if (flags.survey)
    check_routines(
        shapes, [](Routine routine) { return !works_by_columns(routine) || routine == Routine::geqrf; }, "--survey");
  if (flags.explain) {
    for (const Shape& shape : shapes) explain_plan(shape, flags.options);
    return;
  }
  if (!flags.predicted_cores.empty()) return print_core_predictions(shapes, flags.predicted_cores);
  if (!flags.machines.empty())
    return print_predictions(shapes, flags.machines, {flags.link[1] / 1e6, flags.link[0] * 1e9});

  const Shape largest = std::ranges::max(shapes, {}, &Shape::bytes);
  require_memory((flags.survey ? 12 : 2) * largest.bytes(), format_text("{} at n = {}", largest.name(), largest.cols));
  if (const std::string warnings(Environment::current().get_profile_warnings()); !warnings.empty())
    log_warning(warnings);
  if (flags.disk_directory)
    return time_out_of_core(shapes, *flags.disk_directory, flags.resident_fraction, flags.options);
  run_benchmarks(shapes, flags, matrix);
  if (flags.trace_path || flags.dot_path) export_tasks(shapes.back(), flags, matrix);
}

void declare_flags(CLI::App& app, Flags& flags) {
  add_option(app, "--routines", flags.routines, "LAPACK routine names (default: dpotrf,dgetrf,dgesv)");
  add_option(app, "--sizes", flags.sizes, "Each N or FIRST:LAST:STEP");
  add_option(app, "--matrix", flags.matrix_path, "Time this Matrix Market file instead")->excludes("--sizes");
  add_option(app, "--vendor", flags.vendor, "The LAPACK library to compare with");
  auto* const explain = app.add_flag("--explain", flags.explain, "Print the selected plans without timing");
  auto* const csv = add_option(app, "--csv", flags.csv_path, "Also write the results to this file")->excludes(explain);
  auto* const html = add_option(app, "--html", flags.html_path, "Also write a report with charts")->excludes(explain);
  add_option(app, "--trace", flags.trace_path, "Write the last problem's tasks, for Perfetto")->excludes(explain);
  add_option(app, "--dot", flags.dot_path, "Write the last problem's task graph, for Graphviz")->excludes(explain);
  add_option(app, "--nrhs", flags.right_hand_sides, "The columns of B (default: 1, or n for a product)", positive);
  add_option(app, "--order", flags.order, "The order of a band, whose bandwidths --sizes gives", positive);
  add_option(app, "--aspect", flags.aspect, "Rows per column, for getrf and QR", CLI::Range(1, 1'000'000))
      ->excludes("--matrix");
  add_option(app, "--uplo", flags.uplo, "The stored triangle")->transform(CLI::IsMember({"L", "U"}, CLI::ignore_case));
  add_option(app, "--rounds", flags.round_count, "The number of interleaved timing rounds", positive);
  add_option(app, "--gpus", flags.options.gpus, "Time this many GPUs against cuSOLVER", positive)->excludes(csv, html);
  add_option(app, "--scaling", flags.scaling, "Time the tiled backend and the vendor on these core counts", positive)
      ->excludes("--gpus", explain, csv, html);
  auto* const predict = add_option(app, "--predict", flags.machines, "Predict the rates of these NODESxCORES instead");
  add_option(app, "--link", flags.link, "GB/s,MICROSECONDS", CLI::Range(1e-3, 1e6))->expected(2)->needs(predict);
  auto* const disk = add_option(app, "--disk", flags.disk_directory, "Time out-of-core matrices in this directory");
  add_option(app, "--resident", flags.resident_fraction, "The fraction in memory", CLI::Range(1e-3, 10.0))->needs(disk);
  auto* const survey = app.add_flag("--survey", flags.survey, "Time many shapes and layouts at each size instead");
  auto* const predict_cores =
      add_option(app, "--predict-cores", flags.predicted_cores,
                 "Predict the default plans on these Sapphire Rapids core counts instead", CLI::Range(2, 256));
  for (const char* const other :
       {"--matrix", "--explain", "--csv", "--html", "--trace", "--dot", "--gpus", "--scaling"}) {
    predict->excludes(other);
    predict_cores->excludes(other, predict, disk, survey);
    disk->excludes(other, predict);
    survey->excludes(other, predict, disk, "--nrhs", "--uplo", "--aspect");
  }
  add_plan_flags(app, flags.options);
  predict_cores->excludes("--nb", "--ib", "--workers")->needs("--sizes");
}

}  // namespace
}  // namespace tessera::bench

int main(int argc, char** argv) {
  using namespace tessera::bench;
  exec_mpi_variant_if_needed(argv);
  return run_program("Times each backend against the vendor's LAPACK.", argc, argv, declare_flags, run);
}
