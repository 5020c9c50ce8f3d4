// The start-up, flag parsing and error handling of all programs.
#pragma once

#include <CLI/CLI.hpp>
#include <functional>
#include <string>
#include <tessera/plan.hpp>

#include "bench/messages.hpp"

namespace tessera::bench {

/// Parses the command line for the flags that `declare` adds, and calls `body`. Prints what that throws.
/// Returns the exit status: 1 for a failure, 2 for a bad command line or `std::invalid_argument`, and 3 for an
/// `InaccurateResult`.
int run_program(const char* summary, int argc, char** argv, const std::function<void(CLI::App&)>& declare,
                const std::function<void()>& body);

/// The same, with the flags in a struct.
template <class Flags>
int run_program(const char* summary, int argc, char** argv, void (*declare)(CLI::App&, Flags&), const auto& body) {
  Flags flags;
  return run_program(summary, argc, argv, [&](CLI::App& app) { declare(app, flags); }, [&] { body(flags); });
}

inline const CLI::Validator positive = CLI::Range(1, std::numeric_limits<int>::max()).description("");
extern const CLI::Validator non_negative;
/// Rejects "-" for a file that is read and then replaced.
extern const CLI::Validator not_standard_stream;

/// A vector is a comma-separated list. The help shows the initial value, unless that is zero or empty.
template <class Value>
CLI::Option* add_option(CLI::App& app, const std::string& name, Value& value, const std::string& help,
                        const CLI::Validator& validator = {}) {
  CLI::Option* const option = app.add_option(name, value, help)->check(validator);
  if constexpr (CLI::detail::is_mutable_container<Value>::value) option->delimiter(',')->type_name("LIST");
  return value == Value{} ? option : option->capture_default_str();
}

/// Adds --nb, --ib and --workers.
void add_plan_flags(CLI::App& app, Options& options);

}  // namespace tessera::bench
