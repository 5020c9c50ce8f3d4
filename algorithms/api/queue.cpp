#include <unistd.h>

#include <cfenv>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <tessera/blas.hpp>
#include <tessera/queue.hpp>

#include "algorithms/api/failed_outputs.hpp"
#include "algorithms/dispatch/arguments.hpp"
#include "algorithms/dispatch/queue_context.hpp"
#include "tiles/host_threads.hpp"
#include "tiles/thread.hpp"

namespace tessera {
namespace detail {
namespace {

constinit thread_local QueueContext* thread_context = nullptr;

/// Whether it declares its operands to the queue before it accesses them, which a user's function of the same type
/// does not.
template <Scalar T>
bool declares_operands(void (*function)()) {
  const auto is_any_of = [function](auto*... routines) {
    return ((reinterpret_cast<void (*)()>(routines) == function) || ...);
  };
  if constexpr (DoubleScalar<T>) {
    if (is_any_of(gesv_mixed<T>, posv_mixed<T>)) return true;
  }
  return is_any_of(potrf<T>, potrs<T>, posv<T>, potri<T>, getrf<T>, getrs<T>, gesv<T>, getri<T>, invert<T>, sytrf<T>,
                   sytrs<T>, sysv<T>, hetrf<T>, hetrs<T>, hesv<T>, trtri<T>, trtrs<T>, gemm<T>, syrk<T>, herk<T>,
                   symm<T>, hemm<T>, syr2k<T>, her2k<T>, trsm<T>, trmm<T>, solve<T>);
}

}  // namespace

QueueContext* QueueContext::get_thread_context() { return thread_context; }

QueueContext::Scope::Scope(QueueContext* context) : outer_context_(std::exchange(thread_context, context)) {
  if (context != nullptr) ++running_job_count;
}

QueueContext::Scope::~Scope() {
  if (std::exchange(thread_context, outer_context_) != nullptr) --running_job_count;
}

struct JobState final : QueueContext {
  enum class Stage { waiting, running, submitted, done };

  JobState(std::shared_ptr<QueueState> owner, std::function<Result(const Options&)> routine)
      : queue(std::move(owner)), call(std::move(routine)) {
    std::fegetenv(&floating_point_environment);
    discover_host_runtimes();
    thread_limit = get_host_thread_limit();
  }

  void mark_submitted() override;
  void wait_for_previous() override;
  Admission request_admission() override;
  void report_success() override;

  std::shared_ptr<QueueState> queue;
  std::function<Result(const Options&)> call;
  // Those of the submitting thread, so that the plan and the results are those of a direct call.
  std::fenv_t floating_point_environment{};
  int thread_limit = 0;
  /// Counts from 1.
  std::uint64_t number = 0;
  /// The queue's value when this job was submitted.
  std::uint64_t last_observed_job = 0;
  Stage stage = Stage::waiting;
  bool declares_operands = false;
  bool has_succeeded = false;
  Result result{};
  std::exception_ptr exception{};
};

/// Two threads take the jobs alternately, so that one call can start while the previous one finishes. They allocate
/// only what is required.
struct QueueState {
  using Stage = JobState::Stage;

  Options options;
  std::string vendor;
  pid_t process_id = getpid();
  std::mutex mutex{};
  std::condition_variable changed{};
  /// The unfinished jobs, in order.
  std::deque<std::shared_ptr<JobState>> jobs{};
  /// The subset that is not cancelled, so that `Job::cancel` visits each job once.
  std::deque<JobState*> uncancelled_jobs{};
  std::uint64_t job_count = 0;
  /// The last job that the caller has seen done.
  std::uint64_t last_observed_job = 0;
  FailedOutputs failed_outputs{};
  bool is_closing = false;
  std::vector<std::jthread> threads{};

  void check_process_id() const {
    if (getpid() != process_id)
      throw std::logic_error("tessera: a Queue does not work in a child that was forked after its construction");
  }

  /// Null if no job can start now.
  [[nodiscard]] std::shared_ptr<JobState> find_startable_job() const {
    if (!jobs.empty() && jobs[0]->stage == Stage::waiting) return jobs[0];
    if (jobs.size() > 1 && jobs[0]->stage == Stage::submitted && jobs[1]->stage == Stage::waiting) return jobs[1];
    return nullptr;
  }

  template <class Condition>
  void run_jobs_until(std::unique_lock<std::mutex>& lock, const Condition& is_finished) {
    while (!is_finished()) {
      const std::shared_ptr<JobState> job = find_startable_job();
      if (job == nullptr) {
        changed.wait(lock);
        continue;
      }
      job->stage = Stage::running;
      if (job != jobs.front()) {
        job->previous = jobs.front()->current;
        job->inherited = jobs.front()->own;
      }
      lock.unlock();
      run_job(*job);
      lock.lock();
      finish_job(*job);
    }
  }

  void run_job(JobState& job) const {
    Options job_options = options;
    job_options.vendor = vendor;
    if (job.declares_operands) job.pending_options = &job_options;
    const QueueContext::Scope scope(&job);
    std::fesetenv(&job.floating_point_environment);
    const InheritedThreadLimit limit(job.thread_limit);
    try {
      job.result = job.declares_operands || job.begin_exclusive_job({}) ? job.call(job_options)
                                                                        : Result{.plan = {}, .cancelled = true};
    } catch (...) {
      job.exception = std::current_exception();
    }
    job.wait_for_previous();
  }

  void finish_job(JobState& job) {
    job.result.cancelled |= job.is_cancelled();
    if (job.exception || job.result.cancelled || job.result.info != 0)
      failed_outputs.add_failure(job.number, job.current, job.result.info);
    job.own.reset();
    job.stage = Stage::done;
    if (!job.is_cancelled()) uncancelled_jobs.pop_front();
    jobs.pop_front();
    changed.notify_all();
  }

  /// Returns whether the job is done, in which case the caller may access its matrices again.
  bool observe_job(const JobState& job) {
    if (job.stage == Stage::done) last_observed_job = std::max(last_observed_job, job.number);
    return job.stage == Stage::done;
  }

  /// The queue works with one thread too, and without any it runs jobs on the calling thread.
  void start_thread_if_needed() {
    if (threads.size() >= std::min<std::size_t>(2, jobs.size()) || is_inside_loader()) return;
    try {
      threads.push_back(start_signal_masked_thread([this] {
        std::unique_lock lock(mutex);
        run_jobs_until(lock, [this] { return is_closing && jobs.empty(); });
      }));
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next job tries again
    }
  }
};

void JobState::mark_submitted() {
  const std::lock_guard lock(queue->mutex);
  if (!is_exclusive) stage = Stage::submitted;
  queue->changed.notify_all();
}

void JobState::wait_for_previous() {
  std::unique_lock lock(queue->mutex);
  queue->changed.wait(lock, [this] { return queue->jobs.front().get() == this; });
  inherited.reset();
}

Admission JobState::request_admission() {
  const bool needs_previous_result = previous.can_fail && current.accesses_output_of(previous);
  std::unique_lock lock(queue->mutex);
  // A failure is recorded when its job is done.
  queue->changed.wait(lock, [&] {
    const JobState& front = *queue->jobs.front();
    return &front == this || (!front.is_cancelled() && (!needs_previous_result || front.has_succeeded));
  });
  return queue->failed_outputs.admit_job(current, last_observed_job);
}

void JobState::report_success() {
  const std::lock_guard lock(queue->mutex);
  has_succeeded = true;
  queue->changed.notify_all();
}

}  // namespace detail

Result Job::wait() const {
  detail::QueueState& queue = *state_->queue;
  queue.check_process_id();
  std::unique_lock lock(queue.mutex);
  queue.changed.wait(lock, [&] { return queue.observe_job(*state_); });
  if (state_->exception) std::rethrow_exception(state_->exception);
  return state_->result;
}

bool Job::is_done() const {
  state_->queue->check_process_id();
  const std::lock_guard lock(state_->queue->mutex);
  return state_->queue->observe_job(*state_);
}

void Job::cancel() const {
  state_->queue->check_process_id();
  const std::lock_guard lock(state_->queue->mutex);
  if (state_->stage == detail::JobState::Stage::done) return;
  // The last first, so that no task reads the missing output of a skipped one.
  for (auto& jobs = state_->queue->uncancelled_jobs; !jobs.empty() && jobs.back()->number >= state_->number;
       jobs.pop_back())
    jobs.back()->stop_source.request_stop();
}

Queue::Queue(const Options& options) : state_(new detail::QueueState{options, std::string(options.vendor)}) {
  check_options(FunctionName{"Queue"}, options);
  state_->threads.reserve(2);
}

Queue::~Queue() {
  if (getpid() != state_->process_id) {
    // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): its threads do not exist in a forked child
    new (std::nothrow) std::shared_ptr(state_);
    return;
  }
  {
    const std::lock_guard lock(state_->mutex);
    state_->is_closing = true;
    state_->changed.notify_all();
  }
  for (std::jthread& thread : state_->threads) thread.join();
}

Job Queue::enqueue(std::function<Result(const Options&)> call, Function function) {
  using detail::declares_operands;
  state_->check_process_id();
  const auto job = std::make_shared<detail::JobState>(state_, std::move(call));
  job->declares_operands = declares_operands<float>(function) || declares_operands<double>(function) ||
                           declares_operands<std::complex<float>>(function) ||
                           declares_operands<std::complex<double>>(function);
  std::unique_lock lock(state_->mutex);
  state_->jobs.push_back(job);
  try {
    state_->uncancelled_jobs.push_back(job.get());
  } catch (const std::bad_alloc&) {
    state_->jobs.pop_back();
    throw;
  }
  job->number = ++state_->job_count;
  job->last_observed_job = state_->last_observed_job;
  state_->start_thread_if_needed();
  state_->changed.notify_all();
  if (state_->threads.empty()) {
    state_->run_jobs_until(lock, [&] { return job->stage == detail::JobState::Stage::done; });
    std::fesetenv(&job->floating_point_environment);  // it may have run another thread's job
  }
  return Job(job);
}

}  // namespace tessera
