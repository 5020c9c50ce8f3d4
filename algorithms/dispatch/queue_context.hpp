// A call's position in a queue.
#pragma once

#include <algorithm>
#include <atomic>

#include "algorithms/dispatch/operands.hpp"
#include "dag/shared_handles.hpp"
#include "scheduler_cfg/routine_descriptor.hpp"

namespace tessera::detail {

/// The memory that a call accesses, and how it is tiled.
struct AccessedRanges {
  OperandAccesses operands{};
  /// Zero unless the call shares its handles.
  Index nb = 0;
  /// Whether its `info` may be nonzero, which is known only after its last panel.
  bool can_fail = false;
  /// Whether it applies or inverts the factors in A.
  bool reads_factors = false;

  /// Whether any two operands, one of each, are the same tiles or disjoint.
  [[nodiscard]] bool can_share_handles_with(const AccessedRanges& other) const {
    return nb != 0 && nb == other.nb && !has_pair(other, [](const OperandAccess& first, const OperandAccess& second) {
             return (first.region != second.region || first.entry_bytes != second.entry_bytes) &&
                    have_common_bytes(first, second);
           });
  }

  [[nodiscard]] bool accesses_output_of(const AccessedRanges& other) const {
    return has_pair(other, [](const OperandAccess& first, const OperandAccess& second) {
      return second.is_written && have_common_bytes(first, second);
    });
  }

 private:
  template <class Predicate>
  [[nodiscard]] bool has_pair(const AccessedRanges& other, const Predicate& predicate) const {
    return std::ranges::any_of(operands, [&](const OperandAccess& first) {
      return std::ranges::any_of(other.operands, [&](const OperandAccess& second) { return predicate(first, second); });
    });
  }
};

/// Whether a queued call may run, given the failures before it.
struct Admission {
  /// An input is the output of a call that failed or did not run.
  bool has_failed_input = false;
  /// That call's. Without `has_failed_input`, a nonzero value means that a factorization of A once failed at this
  /// pivot, and that the caller may have replaced the factors since.
  int info = 0;
};

/// The queue's side of a call.
struct QueueContext : dag::SharedHandles {
  /// While it lives, this thread's calls belong to a job, or with null to none.
  class Scope {
   public:
    explicit Scope(QueueContext* context);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    QueueContext* outer_context_;
  };

  /// That of the job that this thread runs, or null. A tiny call cannot afford thread-local storage in a shared
  /// library.
  static QueueContext* find() {
    return running_job_count.load(std::memory_order_relaxed) == 0 ? nullptr : get_thread_context();
  }

  /// That of the call before, if it may still be running.
  AccessedRanges previous;
  AccessedRanges current;
  /// The job is the first call that gets these options, which clears the pointer. Other calls are its steps, such as
  /// those of a mixed-precision solve, and overlap no other job.
  const Options* pending_options = nullptr;

  /// Whether the next job starts only once this one is done.
  bool is_exclusive = false;

  /// For a job that is not one task graph, before it reads anything. Returns whether it may run.
  bool begin_exclusive_job(const OperandAccesses& operands) {
    pending_options = nullptr;
    is_exclusive = true;
    current = {.operands = operands};
    wait_for_previous();
    return !is_cancelled() && !request_admission().has_failed_input;
  }

  /// Precedes anything that can throw, so that the queue knows which outputs a failure leaves undefined.
  void record_operands(Routine routine, const OperandAccesses& operands) {
    current = {.operands = operands, .can_fail = factors(routine), .reads_factors = reads_factors(routine)};
  }

  /// Waits for the previous call's outcome if this one depends on it.
  virtual Admission request_admission() = 0;
  /// Lets a dependent call start before this one has returned.
  virtual void report_success() = 0;

 protected:
  ~QueueContext() = default;

 private:
  static QueueContext* get_thread_context();

  static constinit inline std::atomic<int> running_job_count{0};
};

/// Whether this thread runs a job that has been stopped.
inline bool is_job_cancelled() {
  const QueueContext* const queue = QueueContext::find();
  return queue != nullptr && queue->is_cancelled();
}

/// `begin_exclusive_job` for a solver that reads A and B and writes X, if it is a job. Returns whether it may run.
template <class T>
bool begin_solver_job(const Options& options, const MatrixRef<T>& a, const MatrixRef<T>& b, const MatrixRef<T>& x) {
  QueueContext* const queue = QueueContext::find();
  return queue == nullptr || queue->pending_options != &options ||
         queue->begin_exclusive_job(
             describe_operands(std::tuple(Input<T>{"A", a}, Input<T>{"B", b}, Output<T>{"X", x, Part::all, false})));
}

}  // namespace tessera::detail
