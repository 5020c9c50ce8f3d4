#include "bench/command_line.hpp"

#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <filesystem>

#include "scheduler_cfg/limits.hpp"
#include "tiles/format.hpp"

namespace tessera::bench {
namespace {

void terminate_on_main_thread(int signal_number) {
  const int saved_errno = errno;
  if (gettid() == getpid()) std::signal(signal_number, SIG_DFL);
  tgkill(getpid(), getpid(), signal_number);
  errno = saved_errno;
}

/// The main thread defers signals while it has a temporary file. A vendor's thread would take them meanwhile.
void forward_signals_to_main_thread() {
  for (const int signal_number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGALRM, SIGUSR1, SIGUSR2, SIGXCPU}) {
    struct sigaction action{};
    if (sigaction(signal_number, nullptr, &action) != 0 || action.sa_handler != SIG_DFL) continue;
    action.sa_handler = terminate_on_main_thread;
    action.sa_flags = SA_RESTART;
    sigaction(signal_number, &action, nullptr);
  }
}

}  // namespace

int run_program(const char* summary, int argc, char** argv, const std::function<void(CLI::App&)>& declare,
                const std::function<void()>& body) {
  forward_signals_to_main_thread();
  CLI::App app(summary, std::filesystem::path(argv[0]).filename());
  const auto fail = [&](const char* cause) {
    std::fflush(stdout);
    std::fprintf(stderr, "%s: %s\n", app.get_name().c_str(), cause);
    return 1;
  };
  try {
    app.set_version_flag("--version", "Tessera " TESSERA_VERSION);
    declare(app);
    app.parse(argc, argv);
    body();
    return std::fflush(stdout) == 0 && std::ferror(stdout) == 0 ? 0 : fail("cannot write to standard output");
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  } catch (const std::invalid_argument& error) {
    fail(error.what());
    return 2;
  } catch (const InaccurateResult& error) {
    fail(error.what());
    return 3;
  } catch (const std::bad_alloc&) {
    return fail("the problem does not fit in the memory that this process may use");
  } catch (const std::exception& error) {
    return fail(error.what());
  }
}

// CLI::Range would accept NaN.
const CLI::Validator non_negative(
    [](const std::string& text) {
      double value = 0;
      const bool is_valid = CLI::detail::lexical_cast(text, value) && value >= 0 && value <= 1e7;
      return is_valid ? "" : text + " must be a number from 0 to 10000000";
    },
    "");

const CLI::Validator not_standard_stream(
    [](const std::string& path) { return path == "-" ? "must be a file, since it is read and replaced" : ""; }, "");

void add_plan_flags(CLI::App& app, Options& options) {
  add_option(app, "--nb", options.nb, "The tile size (default: from the problem size and the machine)", positive);
  add_option(app, "--ib", options.ib, "The inner block size, at which the LU panel's recursion ends", positive);
  add_option(app, "--workers", options.workers, "The cores to use (default: up to all)", positive);
}

void require_memory(double bytes, const std::string& description) {
  constexpr double workspace_allowance = 1.05;
  const auto available = get_available_memory();
  if (!available || bytes * workspace_allowance <= static_cast<double>(*available)) return;
  throw std::runtime_error(format_text("{} does not fit in memory: it needs {:.1f} GB, and {:.1f} GB are available",
                                       description, bytes * workspace_allowance / 1e9,
                                       static_cast<double>(*available) / 1e9));
}

void log_message(const std::string& line) {
  std::puts(line.c_str());
  std::fflush(stdout);
}

void log_warning(const std::string& line) { std::fprintf(stderr, "warning: %s\n", line.c_str()); }

}  // namespace tessera::bench
