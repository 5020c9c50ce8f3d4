#include "tests/gpu/emulator/timeline.hpp"

#include <algorithm>
#include <limits>
#include <stdexcept>
#include <utility>
#include <vector>

#include "tests/gpu/emulator/costs.hpp"

namespace tessera::emulator {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

/// Sets each operation's speed, as a fraction of its speed alone.
void assign_speeds(auto& running) {
  std::map<Engine, double> loads;
  for (const auto* operation : running) loads[operation->cost.engine] += operation->cost.occupancy;
  std::map<std::pair<Engine, int>, double> demands;
  for (auto* operation : running) {
    const Cost& cost = operation->cost;
    const double other_load = std::min(1.0, loads[cost.engine] - cost.occupancy);
    operation->speed = cost.is_latency_bound ? 1 / (1 + (contention_slowdown - 1) * other_load) : 1;
    const bool is_on_link = cost.engine == Engine::upload || cost.engine == Engine::download;
    if (is_on_link && loads.contains(Engine::upload) && loads.contains(Engine::download))
      operation->speed = duplex_speed;
    demands[{cost.engine, operation->priority}] += operation->speed * cost.occupancy;
  }
  std::map<Engine, double> used_capacities;
  for (auto& [level, demand] : demands) {
    const double granted = std::clamp(1 - used_capacities[level.first], 0.0, demand);
    used_capacities[level.first] += granted;
    demand = demand > 0 ? granted / demand : 1;
  }
  for (auto* operation : running) operation->speed *= demands[{operation->cost.engine, operation->priority}];
}

}  // namespace

bool Timeline::is_complete(Event event) const {
  if (event.count == 0) return true;
  const Stream& stream = streams_.at(event.stream_index);
  return stream.queued_count - std::ssize(stream.pending) >= event.count;
}

void Timeline::remove_finished_operations() {
  for (bool has_changed = true; std::exchange(has_changed, false);) {
    for (auto& [index, stream] : streams_) {
      while (!stream.pending.empty() && stream.pending.front().remaining_seconds < 1e-12 &&
             is_complete(stream.pending.front().awaited)) {
        stream.pending.pop_front();
        has_changed = true;
      }
    }
  }
}

void Timeline::step(double end_seconds) {
  std::vector<Operation*> running;
  for (auto& [index, stream] : streams_) {
    if (!stream.pending.empty() && is_complete(stream.pending.front().awaited))
      running.push_back(&stream.pending.front());
  }
  assign_speeds(running);
  double next_seconds = end_seconds;
  for (const Operation* operation : running) {
    if (operation->speed > 0)
      next_seconds = std::min(next_seconds, seconds_ + operation->remaining_seconds / operation->speed);
  }
  if (next_seconds == infinity) throw std::logic_error("the host waits for an event that no stream can complete");
  for (Operation* operation : running) operation->remaining_seconds -= (next_seconds - seconds_) * operation->speed;
  seconds_ = next_seconds;
  remove_finished_operations();
}

void Timeline::run_until(const std::function<bool()>& is_done) {
  while (!is_done()) step(infinity);
}

void Timeline::advance_host(double seconds) {
  for (const double end_seconds = seconds_ + seconds; seconds_ < end_seconds;) step(end_seconds);
}

Timeline::Event Timeline::append(int stream_index, const Operation& operation) {
  Stream& stream = streams_[stream_index];
  stream.pending.push_back(operation);
  ++stream.queued_count;
  remove_finished_operations();
  poll_counts_.clear();
  advance_host(operation.cost.launch_seconds);
  return record(stream_index);
}

Timeline::Event Timeline::enqueue(int stream_index, int priority, const Cost& cost) {
  return append(stream_index, {cost, priority});
}

void Timeline::enqueue_wait(int stream_index, Event event) {
  append(stream_index, {.cost = {.launch_seconds = event_seconds}, .awaited = event});
}

void Timeline::wait(Event event) {
  run_until([&] { return is_complete(event); });
  advance_host(event_seconds);
}

bool Timeline::poll(Event event) {
  advance_host(event_seconds);
  if (is_complete(event)) return true;
  constexpr int idle_poll_count = 3;  // one pass of a polling loop may query an event twice
  if (++poll_counts_[event] == idle_poll_count) {
    run_until([&] { return std::ranges::any_of(poll_counts_, [&](auto entry) { return is_complete(entry.first); }); });
    poll_counts_.clear();
  }
  return false;
}

}  // namespace tessera::emulator
