#include <tessera/autotune/worker_process.hpp>

#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <system_error>
#include <tessera/autotune/objective.hpp>
#include <utility>

#include "tiles/format.hpp"

namespace tessera::autotune {
namespace {

constexpr std::size_t max_message_bytes = 32 << 10;

// Each message has a prefix byte, since an empty datagram reads as end of file.

bool send_message(int socket, const std::string& message) {
  if (message.size() > max_message_bytes)
    throw std::length_error(format_text("tessera: a message of {} bytes exceeds 32 KiB", message.size()));
  const std::string framed = '>' + message;
  return send(socket, framed.data(), framed.size(), MSG_NOSIGNAL) == std::ssize(framed);
}

std::optional<std::string> receive_message(int socket) {
  std::array<char, max_message_bytes + 1> buffer;
  const ssize_t size = recv(socket, buffer.data(), buffer.size(), 0);
  if (size <= 0) return std::nullopt;
  return std::string(buffer.data() + 1, size - 1);
}

}  // namespace

void WorkerProcess::start() {
  std::array<int, 2> sockets{};
  std::fflush(nullptr);  // or a child that exits prints the parent's buffered output again
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets.data()) != 0 || (process_ = fork()) < 0) {
    const int cause = errno;
    if (std::exchange(process_, 0) < 0) std::ranges::for_each(sockets, close);
    throw std::system_error(cause, std::generic_category(), "cannot start the worker process");
  }
  const bool is_child = process_ == 0;
  close(sockets[is_child ? 0 : 1]);
  socket_ = sockets[is_child ? 1 : 0];
  if (!is_child) return;

  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core_files{};
  setrlimit(RLIMIT_CORE, &no_core_files);
  for (const int signal : {SIGSEGV, SIGABRT, SIGILL, SIGFPE, SIGBUS}) std::signal(signal, SIG_DFL);
  try {
    while (const auto request = receive_message(socket_)) send_message(socket_, handle_request_(*request));
  } catch (...) {
    _exit(1);
  }
  _exit(0);
}

int WorkerProcess::stop() {
  int status = 0;
  if (process_ == 0) return status;
  kill(process_, SIGKILL);
  waitpid(process_, &status, 0);
  close(socket_);
  process_ = 0;
  return status;
}

std::optional<std::string> WorkerProcess::send_request(const std::string& request, double timeout_seconds) {
  if (process_ == 0) start();
  pollfd reply{socket_, POLLIN, 0};
  const bool sent = send_message(socket_, request);
  const double deadline = get_monotonic_seconds() + timeout_seconds;
  int ready = 0;
  do {  // a signal is not a failure
    ready =
        sent ? poll(&reply, 1, static_cast<int>(std::clamp((deadline - get_monotonic_seconds()) * 1e3, 1.0, 2e9))) : 0;
  } while (ready < 0 && errno == EINTR);
  const bool timed_out = sent && ready <= 0;
  if (sent && !timed_out) {
    if (auto message = receive_message(socket_)) return message;
  }
  const int status = stop();
  error_ = WIFSIGNALED(status) ? std::string("crashed: ") + strsignal(WTERMSIG(status)) : "exited";
  if (timed_out) error_ = "timed out";
  return std::nullopt;
}

}  // namespace tessera::autotune
