// The streams of a GPU, and the tasks that run on each.
#pragma once

#include <tessera/plan.hpp>

#include "dag/task.hpp"

namespace tessera::dag {

/// From `first_update_stream` on they share one queue.
enum StreamKind { upload_stream, download_stream, high_priority_stream, first_update_stream };
inline constexpr int max_stream_count = first_update_stream + max_streams;

inline StreamKind get_stream_kind(const Task& task) {
  if (task.role() != Role::compute) return task.role() == Role::upload ? upload_stream : download_stream;
  return is_on_critical_path(task.priority()) ? high_priority_stream : first_update_stream;
}

}  // namespace tessera::dag
