#include "bench/output_files.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <system_error>

#include "tiles/atomic_file.hpp"
#include "tiles/format.hpp"

namespace tessera::bench {
namespace {

bool is_same_file(const std::string& first_path, const std::string& second_path) {
  struct stat first{};
  struct stat second{};
  const bool first_exists = stat(first_path.c_str(), &first) == 0;
  if (first_exists != (stat(second_path.c_str(), &second) == 0)) return false;
  if (!first_exists) return resolve_path(first_path) == resolve_path(second_path);
  return first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

/// Returns a path for the original standard output.
std::string redirect_stdout_to_stderr() {
  std::fflush(stdout);
  const int original = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  if (original < 0 || dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
    throw std::system_error(errno, std::generic_category(), "cannot write to standard output");
  return format_text("/dev/fd/{}", original);
}

}  // namespace

void prepare_outputs(const std::vector<std::optional<std::string>*>& outputs, const std::vector<std::string>& inputs) {
  std::vector<std::string> used_paths;
  for (const std::string& input : inputs) {
    // A terminal or a socket can be both read and written.
    std::string path = input == "-" ? "/dev/stdin" : input;
    if (std::error_code ignored; std::filesystem::is_regular_file(path, ignored)) used_paths.push_back(std::move(path));
  }
  std::optional<std::string>* standard_output = nullptr;
  for (std::optional<std::string>* const output : outputs) {
    if (!*output) continue;
    const std::string path = *output == "-" ? "/dev/stdout" : **output;
    if (*output == "-") standard_output = output;
    check_writable(path);
    for (const std::string& used_path : used_paths) {
      if (!is_same_file(path, used_path) || (*output != "-" && is_same_file(path, "/dev/null"))) continue;
      throw std::runtime_error(
          format_text("{} is also an input or another output ({}): choose another output file", **output, used_path));
    }
    used_paths.push_back(path);
  }
  if (standard_output != nullptr) *standard_output = redirect_stdout_to_stderr();
}

}  // namespace tessera::bench
