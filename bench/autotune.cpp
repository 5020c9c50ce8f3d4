// Tunes Tessera for this machine.
#include <ranges>

#include "autotune/tuning_run.hpp"
#include "autotune/validation.hpp"
#include "bench/output_files.hpp"
#include "bench/sizes.hpp"
#include "bench/tuner_flags.hpp"
#include "scheduler_cfg/environment.hpp"
#include "scheduler_cfg/profile/locations.hpp"
#include "scheduler_cfg/profile/profile_file.hpp"
#include "tiles/atomic_file.hpp"
#include "tiles/format.hpp"

namespace tessera::bench {
namespace {

using namespace autotune;

struct Flags : TunerFlags {
  std::vector<std::string> gpu_sizes{"1024", "2048", "4096", "8192", "16384", "32768"};
  std::string gpu_tuning = "refined";
  std::vector<std::string> validation_sizes;
  std::vector<std::string> vendors;
  std::string strategy = "guided";
  double threshold_percent = 100 * autotune::SearchOptions{}.threshold;
  std::vector<int> increments{1, 1, 1};
  std::vector<Index> start;
  Options options;
};

template <class Enum, class Names>
Enum parse_enum(const Names& names, const std::string& name) {
  return static_cast<Enum>(std::ranges::find(names, name) - names.begin());
}

TuningRequest make_tuning_request(const Flags& flags) {
  TuningRequest request{
      .routines = parse_routines(flags.routines),
      .sizes = expand_sorted_sizes(flags.sizes),
      .cores = std::min(count_reserved_cores(flags.options), Machine::current().count_usable_cores(get_allowed_cpus())),
      .budget_seconds = flags.budget};
  if (flags.gpu_tuning != "off" && Environment::current().options.gpus != 0) {
    request.gpu_sizes = expand_sorted_sizes(flags.gpu_sizes, "--gpu-sizes");
    request.gpu_tuning = parse_enum<GpuTuningMode>(gpu_tuning_mode_names, flags.gpu_tuning);
  }
  request.vendors.assign_range(flags.vendors | std::views::transform(resolve_library_name));
  request.method = {.strategy = parse_enum<autotune::Strategy>(autotune::strategy_names, flags.strategy),
                    .threshold = flags.threshold_percent / 100,
                    .increments = {flags.increments[0], flags.increments[1], flags.increments[2]}};
  if (!flags.start.empty()) request.method.start = {flags.start[0], flags.start[1]};
  return request;
}

void tune(const TuningRequest& request, ProfileStore& store) {
  log_message(format_text("Tuning {} for at most {:.0f} s", store.machine().key.cpu, request.budget_seconds));
  constexpr std::string_view row_format = "{:>11}  {:<7}{:>7}{:>7}{:>13}{:>10}  {}";
  bool needs_header = true;  // also after a message has interrupted the table
  const auto print_result = [&](const Shape& shape, int cores, const TuningResult& result, double remaining_seconds) {
    if (std::exchange(needs_header, false))
      print_line(row_format, "budget left", "routine", "n", "cores", "evaluations", "speed-up", "plan");
    log_message(
        format_text(row_format, format_text("{:.0f} s", remaining_seconds), shape.name(), shape.rows, cores,
                    result.measurements.size(),
                    result.ratio_to_default == 1 ? "default" : format_text("{:.2f}x", 1 / result.ratio_to_default),
                    autotune::describe(result.plan)));
  };
  const auto print_message = [&](const std::string& message) {
    needs_header = true;
    log_message(message);
  };
  const TuningSummary summary = run_tuning(request, store, {print_result, print_message, log_warning});
  for (const auto& backup_path : store.backup_paths())
    log_message("The previous file, with your comments, is kept as " + backup_path.string());
  if (summary.tuned_size_count == 0)
    throw std::runtime_error("no size could be tuned: raise --budget, or see the warnings above");
  print_text("Tuned {} sizes with {} evaluations in {:.1f} s.", summary.tuned_size_count, summary.evaluation_count,
             summary.seconds);
  if (store.path().empty()) return log_message("");
  log_message(" The profile is " + store.path().string());
  if (summary.untuned_size_count > 0)
    print_line("Combinations of routine, size and core count without a plan: {}. Another run resumes with them.",
               summary.untuned_size_count);

  const auto is_output = [&](const auto& path) {
    std::error_code ignored_error;
    return std::filesystem::equivalent(path, store.path(), ignored_error);
  };
  if (std::ranges::none_of(list_profile_locations(std::getenv), is_output))
    log_message("Set TESSERA_PROFILE to that file to use it.");
}

void print_validation(const TuningRequest& request, const std::vector<Index>& sizes, const ProfileStore& store) {
  BenchmarkClient client(log_warning);
  print_line("\nroutine     n    tuned s  optimum s  deviation  {:<34}optimum", "tuned plan");
  std::vector<Validation> results;
  for (const Shape& routine : request.routines) {
    for (const Index n : sizes) {
      const Validation& result =
          results.emplace_back(validate_profile(client, store, routine.make_square(n), request.cores));
      log_message(format_text("{:<7}{:>6}{:>11.3g}{:>11.3g}{:>10.1f}%  {:<33} {}", routine.name(), n,
                              result.tuned.seconds, result.optimum.seconds,
                              100 * (result.tuned.seconds / result.optimum.seconds - 1),
                              autotune::describe(result.tuned.plan), autotune::describe(result.optimum.plan)));
    }
  }
  const auto sum = [&](const auto& term) {
    return std::ranges::fold_left(results | std::views::transform(term), 0.0, std::plus{});
  };
  const auto count = static_cast<double>(results.size());
  const auto get_gain_over = [&](Validation::Timing Validation::* other) {
    return std::exp(
        sum([&](const Validation& result) { return std::log((result.*other).seconds / result.tuned.seconds); }) /
        count);
  };
  // A tuned plan that beats the exhaustive optimum counts as zero deviation.
  const double deviation =
      sum([](const Validation& result) { return std::max(0.0, result.tuned.seconds / result.optimum.seconds - 1); });
  print_line("Mean deviation {:.1f}%. The exhaustive search took {:.0f} evaluations and {:.1f} s.",
             100 * deviation / count, sum(&Validation::exhaustive_evaluation_count),
             sum(&Validation::exhaustive_seconds));
  print_line("Gain: {:.3f}x over no profile, {:.3f}x over NB 200 and IB 20, {:.2f}x over OpenBLAS.",
             get_gain_over(&Validation::untuned), get_gain_over(&Validation::fixed),
             get_gain_over(&Validation::vendor));
}

void run(const Flags& flags) {
  const TuningRequest request = make_tuning_request(flags);
  const std::vector<Index> validation_sizes = expand_sizes(flags.validation_sizes, "--validate");
  for (const Shape& routine : request.routines) {
    for (const Index n : validation_sizes)
      require_memory(2 * routine.make_square(n).bytes(), format_text("{} at n = {}", routine.name(), n));
  }
  std::optional<std::string> stream_path = flags.output == "-" ? flags.output : std::nullopt;
  prepare_outputs({&stream_path}, {});
  std::optional<ProfileStore> store;
  try {
    store = stream_path ? ProfileStore() : ProfileStore(get_profile_path(flags));
  } catch (const ProfileError& error) {
    throw std::runtime_error(
        format_text("{}. Nothing was written: fix or remove that file, or pass --output FILE", error.what()));
  }
  if (request.budget_seconds > 0 || validation_sizes.empty()) tune(request, *store);
  if (stream_path)
    write_file(*stream_path, [&](std::ostream& file) { ProfileFile::write(file, {{store->machine()}}); });
  if (!validation_sizes.empty()) print_validation(request, validation_sizes, *store);
}

void declare_flags(CLI::App& app, Flags& flags) {
  flags.routines = {"dpotrf", "dgetrf", "dgesv", "dgeqrf", "spotrf", "sgetrf", "cpotrf", "cgetrf", "zpotrf", "zgetrf"};
  flags.sizes = {"8", "32", "128", "300", "600", "1200", "2400", "4000", "8000"};
  declare_tuner_flags(app, flags);
  app.add_option("--vendor", flags.vendors, "Another LAPACK library to try besides OpenBLAS");
  add_option(app, "--workers", flags.options.workers, "The cores to tune for (default: all)", positive);
  const std::vector<std::string> strategies(strategy_names.begin(), strategy_names.end());
  add_option(app, "--strategy", flags.strategy, "The search strategy", CLI::IsMember(strategies));
  add_option(app, "--gpu-sizes", flags.gpu_sizes, "The sizes to tune with GPUs, if there are any");
  std::vector<std::string> modes(gpu_tuning_mode_names.begin(), gpu_tuning_mode_names.end());
  modes.emplace_back("off");
  add_option(app, "--gpu-tuning", flags.gpu_tuning, "How GPU plans follow from device rates", CLI::IsMember(modes));
  add_option(app, "--threshold", flags.threshold_percent, "A local search's uphill tolerance in percent", non_negative);
  add_option(app, "--increments", flags.increments, "NB,IB,WORKERS steps in list indices", positive)->expected(3);
  add_option(app, "--start", flags.start, "The initial NB,IB instead of the default plan's", positive)->expected(2);
  add_option(app, "--validate", flags.validation_sizes, "Sizes for an exhaustive search after the budget");
}

}  // namespace
}  // namespace tessera::bench

int main(int argc, char** argv) {
  using namespace tessera::bench;
  exec_mpi_variant_if_needed(argv);
  return run_program("Finds the fastest plans and stores them in a profile.", argc, argv, declare_flags, run);
}
