#include "bench/program.hpp"

#include <unistd.h>

#include <CLI/StringTools.hpp>
#include <array>
#include <cstdio>
#include <cstring>
#include <filesystem>

#include "autotune/candidates.hpp"
#include "scheduler_cfg/environment.hpp"
#include "tiles/format.hpp"

namespace tessera::bench {

void exec_mpi_variant_if_needed(char** argv) {
  const auto exceeds_one = [](const char* name) {
    const char* const count = std::getenv(name);
    return count != nullptr && std::strtol(count, nullptr, 10) > 1;
  };
  if (std::ranges::none_of(std::array{"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}, exceeds_one)) return;
  std::error_code ignored_error;
  const std::string mpi_executable = std::filesystem::read_symlink("/proc/self/exe", ignored_error).string() + "-mpi";
  execv(mpi_executable.c_str(), argv);
  std::fprintf(stderr, "Several ranks need %s: %s. Build with MPI and ScaLAPACK, or start one task.\n",
               mpi_executable.c_str(), std::strerror(errno));
  std::exit(1);
}

std::string list_routine_names(bool (*predicate)(Routine)) {
  std::string names;
  for (const RoutineDescriptor& descriptor : routine_descriptors) {
    if (predicate(descriptor.routine)) names.append(names.empty() ? "" : ", ").append(descriptor.name);
  }
  return names;
}

void check_routines(const std::vector<Shape>& shapes, bool (*is_supported)(Routine), std::string_view flag) {
  for (const Shape& shape : shapes) {
    if (is_supported(shape.routine)) continue;
    throw std::invalid_argument(
        format_text("{} supports only {}, not {}", flag, list_routine_names(is_supported), shape.name()));
  }
}

std::vector<Shape> parse_routines(const std::vector<std::string>& names) {
  std::vector<Shape> routines;
  for (const std::string& name : names) {
    const std::optional<Shape> shape = Shape::parse(CLI::detail::to_lower(name));
    if (!shape) {
      throw std::invalid_argument(format_text(
          "--routines: {:?} is not s, d, c or z followed by one of {}, nor ds or zc followed by one of {}", name,
          list_routine_names([](Routine routine) { return !is_mixed(routine); }) + " (un for or if complex)",
          list_routine_names(is_mixed)));
    }
    if (!std::ranges::contains(routines, *shape)) routines.push_back(*shape);
  }
  return routines;
}

std::string resolve_library_name(const std::string& argument) {
  if (argument.empty()) throw std::invalid_argument("--vendor is empty: expected a library's name or path");
  return argument.contains('/') ? std::filesystem::absolute(argument).lexically_normal().string() : argument;
}

int count_reserved_cores(const Options& options) {
  return Environment::current().get_max_parallel_workers({.backend = Backend::tiled, .workers = options.workers});
}

void require_vendor_memory(const vendor::Lapack& lapack, int thread_count) {
  if (lapack.has_memory_for(thread_count)) return;
  throw std::runtime_error(format_text(
      "the buffers of {} for {} threads do not fit in the address space: raise ulimit -v, or use fewer threads",
      lapack.name(), thread_count));
}

std::string describe(const Plan& plan) {
  const std::string text = autotune::describe(autotune::make_tuned_plan(plan, 0), plan.backend);
  return plan.note.empty() ? text : format_text("{} ({})", text, plan.note);
}

}  // namespace tessera::bench
