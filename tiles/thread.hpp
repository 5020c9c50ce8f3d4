// Threads that the host's asynchronous signals are never delivered to.
#pragma once

#include <functional>
#include <thread>

namespace tessera {

/// Whether a new thread leaves the OpenMP place that its creator is bound to, or the creator sets its affinity.
enum class CpuBinding { unbound, set_by_creator };

/// Starts a thread with every signal blocked except the synchronous ones. Threads that it starts inherit that.
/// \throws std::system_error
std::jthread start_signal_masked_thread(std::move_only_function<void()> body, CpuBinding binding = CpuBinding::unbound);

/// Runs `body` on such a thread, waits for it and rethrows its exception. Returns false if no thread starts.
bool run_on_new_thread(const std::function<void()>& body);

/// Whether the dynamic loader is among this thread's callers, as in a shared library's constructor. It may then hold
/// its lock, and this thread must not wait for one that loads a library or looks up a symbol.
bool is_inside_loader();

}  // namespace tessera
