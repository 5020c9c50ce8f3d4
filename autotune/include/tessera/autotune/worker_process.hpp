/// \file
/// Runs work that may hang or crash in a separate process.
#pragma once

#include <functional>
#include <optional>
#include <string>

#pragma GCC visibility push(default)
namespace tessera::autotune {

/// A long-lived forked process that handles requests. After a failure, the next request starts a new one.
class WorkerProcess {
 public:
  /// `handle_request` runs in the child process, and may keep state there.
  explicit WorkerProcess(std::function<std::string(const std::string&)> handle_request)
      : handle_request_(std::move(handle_request)) {}
  ~WorkerProcess() { stop(); }
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;

  /// Returns nothing if the process dies, exceeds `timeout_seconds`, or replies with more than 32 KiB.
  /// \throws std::length_error for a request of more than 32 KiB
  /// \throws std::system_error if no child can be started
  std::optional<std::string> send_request(const std::string& request, double timeout_seconds);

  /// Why the last `send_request` returned nothing.
  [[nodiscard]] const std::string& get_error() const { return error_; }

 private:
  void start();
  /// Returns its wait status.
  int stop();

  std::function<std::string(const std::string&)> handle_request_;
  int process_ = 0;
  int socket_ = -1;
  std::string error_;
};

}  // namespace tessera::autotune
#pragma GCC visibility pop
