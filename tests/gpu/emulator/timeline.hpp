// A virtual clock: a deterministic simulation of one host thread and the streams that it feeds.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>

namespace tessera::emulator {

/// Concurrent operations on one engine share its capacity in the order of their priorities.
enum class Engine { device, upload, download, host_copy };

/// An operation's cost when nothing else runs.
struct Cost {
  Engine engine = Engine::device;
  double seconds = 0;
  /// The fraction of its engine that it uses.
  double occupancy = 1;
  /// Whether it is a sequence of short dependent kernels, each of which waits for the blocks of concurrent kernels.
  bool is_latency_bound = false;
  /// The time in which the host thread queues it.
  double launch_seconds = 0;
};

class Timeline {
 public:
  /// The end of a stream's first `count` operations.
  struct Event {
    int stream_index = 0;
    std::int64_t count = 0;

    auto operator<=>(const Event&) const = default;
  };

  [[nodiscard]] double get_seconds() const { return seconds_; }

  /// The host thread is busy for that long, while the streams run.
  void advance_host(double seconds);
  /// A smaller `priority` is a higher one, as in CUDA.
  Event enqueue(int stream_index, int priority, const Cost& cost);
  void enqueue_wait(int stream_index, Event event);
  Event record(int stream_index) { return {stream_index, streams_[stream_index].queued_count}; }
  void wait(Event event);
  /// Whether the event is complete. A host that only repeats its polls skips to the first completion among them.
  bool poll(Event event);

 private:
  struct Operation {
    Cost cost;
    int priority = 0;
    Event awaited{};
    double remaining_seconds = cost.seconds;
    double speed = 0;
  };

  struct Stream {
    std::deque<Operation> pending;
    std::int64_t queued_count = 0;
  };

  [[nodiscard]] bool is_complete(Event event) const;
  Event append(int stream_index, const Operation& operation);
  void remove_finished_operations();
  /// Runs the streams until `end_seconds` or the end of an operation.
  void step(double end_seconds);
  void run_until(const std::function<bool()>& is_done);

  double seconds_ = 0;
  std::map<int, Stream> streams_;
  /// The unsuccessful polls of each event since the host last queued an operation.
  std::map<Event, int> poll_counts_;
};

}  // namespace tessera::emulator
