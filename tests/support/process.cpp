#include "tests/support/process.hpp"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <sstream>
#include <stdexcept>

#include "tests/support/catch.hpp"

namespace tessera::test {

namespace fs = std::filesystem;

TemporaryDirectory::TemporaryDirectory() {
  std::string pattern = fs::temp_directory_path() / "tessera-test-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) throw std::runtime_error("cannot create the directory " + pattern);
  root_ = pattern;
}

TemporaryDirectory::~TemporaryDirectory() {
  std::error_code ignored;
  fs::remove_all(root_, ignored);
}

std::string TemporaryDirectory::write(const std::string& name, const std::string& contents) const {
  fs::create_directories((root_ / name).parent_path());
  std::ofstream(root_ / name, std::ios::binary) << contents;
  return path(name);
}

std::string TemporaryDirectory::read(const std::string& name) const {
  std::ostringstream contents;
  contents << std::ifstream(root_ / name, std::ios::binary).rdbuf();
  return contents.str();
}

std::ptrdiff_t TemporaryDirectory::file_count() const { return std::distance(fs::directory_iterator(root_), {}); }

int run_in_forked_child(const std::function<int()>& body) {
  constexpr unsigned timeout_seconds = 120;
  const pid_t child = fork();
  if (child < 0) throw std::runtime_error("cannot fork");
  if (child == 0) {
    alarm(timeout_seconds);
    _exit(body());
  }
  int status = 0;
  waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

ProcessResult run_command(std::vector<std::string> command_line) {
  const TemporaryDirectory directory;
  const std::string out = directory.write("out", "");
  const std::string err = directory.write("err", "");
  command_line.insert(command_line.begin(), "env");
  std::vector<char*> arguments(command_line.size() + 1);
  for (std::size_t i = 0; i < command_line.size(); ++i) arguments[i] = command_line[i].data();
  const int status = run_in_forked_child([&] {
    const int out_file = open(out.c_str(), O_WRONLY);
    const int err_file = open(err.c_str(), O_WRONLY);
    if (out_file < 0 || err_file < 0) return -1;
    dup2(out_file, STDOUT_FILENO);
    dup2(err_file, STDERR_FILENO);
    return execvp(arguments[0], arguments.data());
  });
  return {status, directory.read("out"), directory.read("err")};
}

ProcessResult run_hidden_test(const std::string& name, std::vector<std::string> environment) {
  environment.insert(environment.end(), {fs::read_symlink("/proc/self/exe"), name});
  ProcessResult process_result = run_command(std::move(environment));
  if (!process_result.out.contains("All tests passed") && process_result.status == 0) process_result.status = -1;
  return process_result;
}

void check_passes_silently(const std::string& test, const std::vector<std::string>& environment) {
  const ProcessResult process_result = run_hidden_test(test, environment);
  INFO(process_result.out);
  CHECK(process_result.status == 0);
  CHECK(process_result.err == "");
}

}  // namespace tessera::test
