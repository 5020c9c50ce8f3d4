// Temporary files and child processes.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace tessera::test {

/// A new directory, which the destructor removes recursively.
class TemporaryDirectory {
 public:
  TemporaryDirectory();
  ~TemporaryDirectory();
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;

  [[nodiscard]] const std::filesystem::path& root() const { return root_; }
  [[nodiscard]] std::string path(const std::string& name) const { return root_ / name; }
  /// Returns the file's path.
  std::string write(const std::string& name, const std::string& contents) const;  // NOLINT(modernize-use-nodiscard)
  [[nodiscard]] std::string read(const std::string& name) const;
  [[nodiscard]] std::ptrdiff_t file_count() const;

 private:
  std::filesystem::path root_;
};

struct ProcessResult {
  /// The exit status, or 128 plus the signal that killed it.
  int status = 0;
  std::string out;
  std::string err;
};

/// Runs `body` in a forked child, which is killed if it hangs. Returns the status as `ProcessResult` has it.
int run_in_forked_child(const std::function<int()>& body);

/// Arguments of the form NAME=VALUE before the program's name set its environment.
ProcessResult run_command(std::vector<std::string> command_line);

/// Runs a hidden test case in a new process, where nothing has been started or cached yet.
ProcessResult run_hidden_test(const std::string& name, std::vector<std::string> environment = {});

/// Checks that such a test passes and prints nothing on standard error.
void check_passes_silently(const std::string& test, const std::vector<std::string>& environment = {});

}  // namespace tessera::test
