#include "bench/comparison_report.hpp"

#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "bench/program.hpp"
#include "scheduler_cfg/environment.hpp"
#include "scheduler_cfg/machine.hpp"
#include "tiles/atomic_file.hpp"
#include "tiles/cpu/kernels.hpp"
#include "tiles/format.hpp"

namespace tessera::bench {

std::vector<std::string> get_vendor_warnings(const vendor::Lapack& lapack) {
  std::vector<std::string> warnings;
  if (lapack.has_outdated_kernels() && cpu::kernels<double>().has_fma)
    warnings.push_back(lapack.name() + std::string(vendor::outdated_kernels_advice) + '.');
  if (std::getenv("OPENBLAS_CORETYPE") != nullptr && lapack.description().starts_with("OpenBLAS"))
    warnings.emplace_back("OPENBLAS_CORETYPE chose the vendor's kernels. The vendor may be faster without it.");
  return warnings;
}

void print_backends(const vendor::Lapack& lapack) {
  print_line("Tessera: {} kernels, {} usable cores", cpu::get_instruction_set_name(),
             Machine::current().count_usable_cores(get_allowed_cpus()));
  print_line("Vendor:  {} ({})", lapack.description(), lapack.name());
  for (const std::string& warning : get_vendor_warnings(lapack)) log_message("Warning: " + warning);
}

void print_header() {
  print_text("\n{:14}{:>18}{:>18}{:>18}{:>18}\nroutine      n", "", "vendor", "serial", "tiled", "automatic");
  for (int backend = 0; backend < 4; ++backend) print_text("  GFLOP/s residual");
  log_message("  speed-up  automatic's choice");
}

void print_row(const BackendComparison& comparison) {
  print_text("{:<7}{:>7}", comparison.shape.name(), comparison.shape.get_size());
  for (const Timing& timing : comparison.timings()) {
    const double rate = comparison.gigaflops(timing);
    print_text("{:>9.{}f}{:>9.0e}", rate, rate < 1 ? 3 : 1, timing.residual);
  }
  Plan choice = comparison.automatic.plan;
  if (choice.note == Environment::current().warnings) choice.note = {};  // it has been shown once
  log_message(format_text("{:>9.2f}x  {} ({})", comparison.get_speed_up(), describe(choice), to_string(choice.source)));
  if (comparison.tiled.plan.backend != Backend::tiled) log_message("  tiled ran as " + describe(comparison.tiled.plan));
}

Progress::Progress(const Shape& shape, std::size_t done, std::size_t total) {
  std::fputs(format_text("[{}/{}] timing {}, n = {}{}", done + 1, total, shape.name(), shape.get_size(),
                         isatty(STDERR_FILENO) != 0 ? "" : "\n")
                 .c_str(),
             stderr);
}

Progress::~Progress() {
  if (isatty(STDERR_FILENO) != 0) std::fputs("\r\033[K", stderr);
}

void explain_plan(const Shape& shape, const Options& options) {
  const Plan plan = select_plan(shape, options);
  const Environment& environment = Environment::current();
  const int worker_limit = environment.get_max_workers(options);
  const std::string reason =
      !plan.shares.uses_gpus() ? environment.tuning.explain(shape, worker_limit, get_platform(shape.precision))
      : plan.source == PlanSource::profile ? "the tuner found these GPUs faster than the CPU alone"
                                           : "GPUs were requested";
  print_line("{} n = {}: {}\n  source: {}\n  {}", shape.name(), shape.get_size(), describe(plan),
             to_string(plan.source), reason);
  if (plan.source != PlanSource::defaults) return;
  const int useful = count_useful_workers(shape);
  print_line("  its {:.2g} flops can occupy {} {}, and the limit is {}", shape.flops(), useful,
             useful == 1 ? "worker" : "workers", count_reserved_cores(options));
}

void write_csv(const std::filesystem::path& path, std::span<const BackendComparison> comparisons) {
  write_file(path, [&](std::ostream& file) {
    file << "routine,n,backend,seconds,gflops,residual,nb,ib,workers\n";
    for (const BackendComparison& comparison : comparisons) {
      for (const Timing& timing : comparison.timings()) {
        file << format_text("{},{},{},{:g},{:g},{:g},{},{},{}", comparison.shape.name(), comparison.shape.get_size(),
                            to_string(timing.backend), timing.seconds, comparison.gigaflops(timing), timing.residual,
                            timing.plan.nb, timing.plan.ib, timing.plan.workers)
             << '\n';
      }
    }
  });
}

}  // namespace tessera::bench
