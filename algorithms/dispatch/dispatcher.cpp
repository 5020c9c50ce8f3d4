#include "algorithms/dispatch/dispatcher.hpp"

#include <chrono>

#include "algorithms/dispatch/fast_path.hpp"
#include "algorithms/dispatch/gpu_backend.hpp"
#include "algorithms/dispatch/vendor_backend.hpp"
#include "dag/starpu_executor.hpp"
#include "dag/static_executor.hpp"
#include "scheduler_cfg/adaptive_parallelism.hpp"
#include "tiles/format.hpp"
#include "tiles/matrix.hpp"

namespace tessera {
namespace {

using detail::QueueContext;

/// The same tiles, and so bitwise-identical results, on the calling thread.
Plan make_serial_plan(const Plan& plan, std::string_view reason) {
  return {.backend = Backend::serial,
          .nb = plan.nb,
          .ib = plan.ib,
          .register_block = plan.register_block,
          .source = plan.source,
          .note = reason,
          .inversion = plan.inversion};
}

template <Scalar T>
Result execute_adaptively(const Call<T>& call, const Plan& plan, const dag::Instrumentation& instrumentation) {
  AdaptiveParallelism& parallelism = AdaptiveParallelism::get_for_shape(call.shape());
  const auto start = std::chrono::steady_clock::now();
  const Result result = execute(
      call,
      parallelism.should_run_serially() ? make_serial_plan(plan, "several workers may be slower than one now") : plan,
      instrumentation);
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  if (result.info == 0) parallelism.record(seconds.count() / call.shape().flops());
  return result;
}

template <Scalar T>
Result run_on_cpu(const Call<T>& call, const Options& options, const Plan& plan) {
  const dag::Instrumentation instrumentation{.shared_handles = QueueContext::find()};
  if (plan.backend == Backend::vendor) {
    const auto support = check_vendor_support(call, plan);
    if (support) return execute(call, plan);
    const Options own_kernels = disable_vendor(options, plan.workers);
    if (const std::optional<Result> result = call.try_driver(own_kernels)) return *result;
    return execute(call, select_fallback_plan(plan, support.error(), call.shape(), own_kernels), instrumentation);
  }
  const bool is_adaptive = plan.backend == Backend::tiled && options.backend == Backend::automatic &&
                           Environment::current().options.backend == Backend::automatic &&
                           AdaptiveParallelism::is_near_crossover(call.shape());
  return is_adaptive ? execute_adaptively(call, plan, instrumentation) : execute(call, plan, instrumentation);
}

/// A resident call falls back to the task graph on its GPU, and that falls back to the CPU.
template <Scalar T>
[[gnu::noinline]] Result try_gpus(const Call<T>& call, Options options, const Plan& plan) {
  Result result{.plan = plan};
  if (call.is_empty()) return result;
  const auto status = run_on_gpus(call, {.shared_handles = QueueContext::find()}, result);
  if (status) return result;
  const bool was_resident = is_resident(result.plan);
  options.shares = was_resident ? plan.shares : DeviceWeights{};
  options.gpus = options.shares.gpu_count();
  if (was_resident) options.backend = Backend::tiled;
  if (was_resident && options.scheduler != Scheduler::priority) options.scheduler = Scheduler::locality;
  const Plan fallback = select_fallback_plan(plan, status.error(), call.shape(), options);
  return fallback.shares.uses_gpus() ? try_gpus(call, options, fallback) : run_on_cpu(call, options, fallback);
}

/// For a call that may read its entries now.
template <Scalar T>
Result plan_and_execute(const Call<T>& call, const Options& options) {
  call.validate_pivots();
  if (options.backend != Backend::vendor) {
    if (const std::optional<Result> result = call.try_driver(options)) return *result;
  }
  const Plan* const cached_plan = has_overrides(options) ? nullptr : find_cached_plan<T>(call.shape());
  const Plan plan = cached_plan != nullptr ? *cached_plan : select_plan(call.shape(), options, PlanUsage::execution);
  if (const int info = call.find_zero_divisor(); info != 0) return {info, plan};
  return plan.shares.uses_gpus() ? try_gpus(call, options, plan) : run_on_cpu(call, options, plan);
}

/// Whether pivot `info` of the factors in A still shows that their factorization failed there.
template <Scalar T>
bool has_failed_pivot(const Problem<T>& system, int info) {
  if (info > system.a.rows || works_by_columns(system.routine)) return false;
  const T pivot = system.a(info - 1, info - 1);
  if (uses_cholesky(system.routine)) return !(std::real(pivot) > 0);
  return pivot == T(0) && system.pivots[info - 1] > 0;  // a block of order 2 may have a zero diagonal
}

/// The result of a queued call that must not run, if it is one.
template <Scalar T>
std::optional<Result> find_reason_to_skip(const Call<T>& call, QueueContext& queue) {
  if (queue.is_cancelled()) return Result{.plan = {}, .cancelled = true};
  auto [has_failed_input, info] = queue.request_admission();
  if (!has_failed_input && info != 0) {
    queue.wait_for_previous();
    has_failed_input = has_failed_pivot(call.get_system(), info);
  }
  if (!has_failed_input) return std::nullopt;
  return Result{.info = info,
                .plan = {.note = "it did not run, since a job before it failed to produce its input"},
                .cancelled = true};
}

/// A call overlaps its neighbours in a queue if it runs as StarPU tasks on the CPU and reads no entry before they do.
/// Its plan is that of the direct call in any case, and so are its results.
template <Scalar T>
[[gnu::noinline]] Result run_queued(const Call<T>& call, const Options& options, QueueContext& queue) {
  if (const std::optional<Result> skipped = find_reason_to_skip(call, queue)) return *skipped;
  const Shape& shape = call.shape();
  const Routine routine = shape.routine;
  const Plan plan = select_plan(shape, options, PlanUsage::execution);
  const bool may_overlap = plan.backend == Backend::tiled && !plan.shares.uses_gpus() && !call.is_empty() &&
                           plan.scheduler != Scheduler::static_cyclic && !is_mixed(routine) && !inverts(routine) &&
                           !uses_bunch_kaufman(routine) && !works_by_columns(routine) && !checks_diagonal(routine) &&
                           !is_tiny(shape) && (has_overrides(options) || find_cached_plan<T>(shape) == nullptr);
  if (!may_overlap) {
    queue.wait_for_previous();
    return queue.is_cancelled() ? Result{.plan = plan} : plan_and_execute(call, options);
  }
  queue.current.nb = get_host_nb(shape, plan.nb);
  // The pivots of a square LU are valid, and so are those that the previous call was given.
  const auto is_as_before = [&](std::size_t i) {
    return queue.previous.operands[i].region == queue.current.operands[i].region;
  };
  const bool has_unchecked_pivots =
      queue.current.operands[pivot_operand_index].is_read && !(is_as_before(0) && is_as_before(pivot_operand_index));
  if (!queue.current.can_share_handles_with(queue.previous) || has_unchecked_pivots) {
    queue.wait_for_previous();
    if (queue.is_cancelled()) return {.plan = plan};
    call.validate_pivots();
  }
  queue.own = std::make_shared<dag::SharedHandles::Handles>();
  const Result result = execute(call, plan, {.shared_handles = &queue});
  if (result.info == 0) queue.report_success();
  return result;
}

}  // namespace

template <Scalar T>
Result dispatch(const Call<T>& call, const Options& options) {
  QueueContext* const queue = QueueContext::find();
  const bool starts_job = queue != nullptr && queue->pending_options == &options;
  if (starts_job) {
    queue->pending_options = nullptr;
    queue->record_operands(call.shape().routine, call.list_operands());
  }
  return run_dispatch_sequence(call, options, [&] -> Result {
    if (starts_job) return run_queued(call, options, *queue);
    if (queue != nullptr) queue->wait_for_previous();
    if (queue != nullptr && queue->is_cancelled()) return {.plan = {}, .cancelled = true};
    Result result = plan_and_execute(call, options);
    result.cancelled |= queue != nullptr && queue->is_cancelled();
    return result;
  });
}

template <Scalar T>
Result execute(const Call<T>& call, const Plan& plan, const dag::Instrumentation& instrumentation) {
  const Shape& shape = call.shape();
  Result result{.plan = plan};
  if (call.is_empty()) return result;
  if (plan.shares.uses_gpus()) {
    if (const auto status = run_on_gpus(call, instrumentation, result); !status)
      throw std::runtime_error(format_text("tessera: {}: the GPU cannot run it: {}", shape.name(), status.error()));
    return result;
  }
  if (plan.backend == Backend::vendor) return run_on_vendor(call, plan);
  if (is_tiny(shape) && plan.nb >= shape.rows && instrumentation.trace == nullptr)
    return {call.run_single_tile(plan), plan};

  const auto get_resources = [&] {
    return get_host_resources<T>(shape, result.plan, Machine::current().l2_bytes, instrumentation);
  };
  const auto submit = [&](dag::Executor& executor) { result.info = run_graph(executor, call, result.plan); };
  if (plan.backend == Backend::tiled) {
    dag::RunResult status = std::unexpected("StarPU takes only 32-bit leading dimensions");
    if (plan.scheduler == Scheduler::static_cyclic) {
      status = dag::run_on_static_schedule(get_resources(), submit);
    } else if (fits_starpu(call.list_operands())) {
      status = dag::run_on_starpu(get_resources(), submit);
    }
    if (status) return result;
    result.plan = make_serial_plan(plan, status.error());
    if (instrumentation.shared_handles != nullptr) instrumentation.shared_handles->wait_for_previous();
  }
  if (fits_single_tile(shape, plan.nb)) {
    result.info = call.run_single_tile(result.plan);
  } else {
    dag::SerialExecutor executor(get_resources());
    submit(executor);
  }
  return result;
}

/// `std::bad_alloc` promises the caller that nothing was written, so it must not pass once tasks have run. Only
/// executors for partitioned matrices allocate by then.
template <Scalar T>
int run_graph(dag::Executor& executor, const Call<T>& call, const Plan& plan) {
  try {
    return call.run_tasks(executor, plan);
  } catch (const std::bad_alloc&) {
    if (!executor.has_begun()) throw;
    throw std::runtime_error("tessera: out of memory for the task graph, with the matrices partly overwritten");
  }
}

dag::Graph record_graph(const Shape& shape, const Plan& plan, const dag::Instrumentation& instrumentation,
                        const GraphObserver& observer) {
  if (is_driver(shape.routine)) return record_graph(shape.get_driver_factorization(), plan, instrumentation, observer);
  dag::Graph graph;
  with_scalar(shape.precision, [&]<Scalar T>(T) {
    // Nothing touches these, so they take no memory.
    const auto [a_rows, a_cols] = shape.get_a_size();
    const Matrix<T> a(a_rows, a_cols);
    const Matrix<T> tau(std::min(shape.rows, shape.cols), 1);
    const auto [b_rows, b_cols] = shape.get_b_size();
    const Matrix<T> b(b_rows, b_cols);
    const Matrix<T> c(shape.rows, shape.right_hand_sides);
    std::vector<int> pivots(shape.rows);
    dag::Resources resources = compute_resources<T>(shape, plan, 0, instrumentation);
    if (plan.shares.uses_gpus() && is_resident(plan)) resources.scheduler = Scheduler::locality;
    dag::RecordingExecutor recorder(resources);
    run_graph(recorder,
              Call(Problem<T>{.routine = shape.routine,
                              .a = a,
                              .b = b,
                              .pivots = pivots,
                              .c = c,
                              .tau = tau,
                              .lower_bandwidth = shape.lower_bandwidth,
                              .upper_bandwidth = shape.upper_bandwidth}),
              plan);
    if (observer) observer(recorder.nodes(), resources);
    graph = recorder.take_nodes();
  });
  return graph;
}

#define TESSERA_INSTANTIATE(T)                                            \
  template Result dispatch<T>(const Call<T>&, const Options&);            \
  template int run_graph<T>(dag::Executor&, const Call<T>&, const Plan&); \
  template Result execute<T>(const Call<T>&, const Plan&, const dag::Instrumentation&);
TESSERA_FOR_EACH_SCALAR(TESSERA_INSTANTIATE)

}  // namespace tessera
