#include "autotune/benchmark_process.hpp"

#include <any>
#include <cstring>
#include <ctime>
#include <memory>
#include <ranges>
#include <sstream>
#include <thread>

#include "algorithms/accuracy/benchmark_problem.hpp"
#include "autotune/candidates.hpp"
#include "scheduler_cfg/limits.hpp"
#include "tiles/format.hpp"
#include "tiles/vendor/lapack.hpp"

namespace tessera::autotune {
namespace {

using namespace std::chrono_literals;

enum class RequestKind { time, time_prefix, time_tasks, rates_on_cpu, rates_on_gpu, describe_vendor, describe_gpus };

/// Parses the lines after the first.
std::optional<TaskCosts> parse_costs(const std::optional<std::string>& reply) {
  if (!reply) return std::nullopt;
  std::istringstream lines(reply->substr(reply->find('\n')));
  TaskCosts costs;
  double cost = 0;
  for (std::string name; std::getline(lines >> cost >> std::ws, name);) costs[name] = cost;
  return costs;
}

}  // namespace

void wait_until_threads_idle() {
  constexpr int max_poll_count = 200;
  for (int poll_index = 0; poll_index < max_poll_count; ++poll_index) {
    const std::clock_t before = std::clock();
    std::this_thread::sleep_for(12ms);  // longer than a scheduler tick, at which running threads are accounted
    if (std::clock() - before < CLOCKS_PER_SEC / 1000) return;
  }
}

bool fits_memory(const Shape& shape) {
  return 2.3 * shape.bytes() <= static_cast<double>(get_available_memory().value_or(std::numeric_limits<Index>::max()));
}

/// Sent as raw bytes, followed by the vendor's name. A reply is text, with the prefix '!' for an error.
struct BenchmarkClient::Request {
  RequestKind kind = RequestKind::time;
  Shape shape{};
  Options options{};
  bool check = false;
  double flops = 0;
};

/// Runs in the child process.
class BenchmarkClient::BenchmarkServer {
 public:
  std::string handle_request(const std::string& message) {
    Request request;
    std::memcpy(static_cast<void*>(&request), message.data(), sizeof request);
    const std::string library = message.substr(sizeof request);
    request.options.vendor = library;
    if (request.kind == RequestKind::describe_vendor) {
      const auto& lapack = vendor::Lapack::open(library);
      spinning_pool_ = library;  // OpenBLAS's threads start by spinning
      if (const auto status = lapack.get_status(); !status) return '!' + std::string(status.error());
      return (lapack.has_outdated_kernels() ? '-' : '+') + lapack.description();
    }
    if (request.kind == RequestKind::describe_gpus) return list_devices();
    std::string reply;
    try {
      with_scalar(request.shape.precision, [&]<Scalar T>(T) { reply = run(get_benchmark<T>(request.shape), request); });
    } catch (const std::bad_alloc&) {
      reply = "!ran out of memory";
    } catch (const std::runtime_error& error) {
      reply = std::string("!failed: ") + error.what();
    }
    return reply;
  }

 private:
  static std::string list_devices() {
    const cuda::DeviceList& device_list = cuda::get_device_list();
    std::string lines = device_list.devices.empty() ? '!' + device_list.error_message : "";
    for (const cuda::DeviceInfo& device : device_list.devices)
      lines += format_text("{} {}\n", device.bytes, device.description);
    return lines;
  }

  template <Scalar T>
  BenchmarkProblem<T>& get_benchmark(const Shape& shape) {
    const auto* const current = std::any_cast<std::shared_ptr<BenchmarkProblem<T>>>(&benchmark_);
    if (current != nullptr && (*current)->shape() == shape) return **current;
    benchmark_.reset();  // frees the previous problem first
    return *benchmark_.emplace<std::shared_ptr<BenchmarkProblem<T>>>(std::make_shared<BenchmarkProblem<T>>(shape));
  }

  /// Waits for another library's threads to stop spinning. Tessera's stop after a millisecond.
  void switch_pool(const Options& options) {
    if (!spinning_pool_.empty() && (spinning_pool_ != options.vendor || options.workers == 1)) {
      wait_until_threads_idle();
      spinning_pool_.clear();
    }
    if (options.backend != Backend::vendor || options.workers == 1) return;
    if (spinning_pool_.empty()) std::this_thread::sleep_for(2ms);
    spinning_pool_ = options.vendor;
  }

  template <Scalar T>
  std::string run(BenchmarkProblem<T>& benchmark, const Request& request) {
    switch_pool(request.options);
    dag::Trace trace;
    dag::Instrumentation instrumentation;
    if (request.kind == RequestKind::time_prefix) instrumentation.flop_limit = request.flops;
    instrumentation.one_task_at_a_time =
        request.kind == RequestKind::rates_on_cpu || request.kind == RequestKind::rates_on_gpu;
    if (request.kind == RequestKind::time_tasks || instrumentation.one_task_at_a_time) instrumentation.trace = &trace;
    const auto call = [&] {
      return benchmark.time([&](const Problem<T>& problem) {
        if (request.kind == RequestKind::time) return dispatch(problem, request.options);
        return execute(problem, select_plan(problem.shape(), request.options), instrumentation);
      });
    };

    // A short call is repeated, and its first run only warms the caches and wakes the workers.
    constexpr double min_unrepeated_seconds = 0.01;
    constexpr double repeat_seconds = 0.002;
    std::vector<double> times{call()};
    if (instrumentation.one_task_at_a_time) {
      call();  // the first has loaded the GPU's kernels
    } else if (times[0] < min_unrepeated_seconds) {
      const double deadline = get_monotonic_seconds() + std::min(repeat_seconds, 300 * times[0]);
      times[0] = call();
      while (get_monotonic_seconds() < deadline) times.push_back(call());
    }
    const Plan& executed_plan = benchmark.result().plan;
    const bool fell_back_to_cpu =
        request.options.shares.uses_gpus() && executed_plan.note != select_plan(request.shape, request.options).note;
    if (executed_plan.backend != request.options.backend || executed_plan.shares != request.options.shares ||
        fell_back_to_cpu)
      return "!cannot run: " + std::string(executed_plan.note);
    if (request.check) {
      const double max_residual = 5 * (10 + std::sqrt(request.shape.rows)) * std::numeric_limits<RealOf<T>>::epsilon();
      if (benchmark.result().info != 0 || !(benchmark.compute_residual() < max_residual))
        return "!failed the residual check";
    }

    return format_text("{}\n{}", compute_median(times), format_costs(trace, request.kind));
  }

  static std::string format_costs(const dag::Trace& trace, RequestKind kind) {
    std::map<std::string, std::pair<double, double>> seconds_and_work;
    for (const dag::TaskRun& run : std::views::join(trace)) {
      const double work = run.flops + run.bytes;
      const bool ran_on_gpu = run.device_index != dag::host_device_index;
      if (kind != RequestKind::time_tasks && (work == 0 || ran_on_gpu != (kind == RequestKind::rates_on_gpu))) continue;
      seconds_and_work[run.name].first += std::chrono::duration<double>(run.end - run.start).count();
      seconds_and_work[run.name].second += std::max(1.0, work);
    }
    std::string lines;
    for (const auto& [name, sums] : seconds_and_work) lines += format_text("{} {}\n", sums.first / sums.second, name);
    return lines;
  }

  std::any benchmark_;
  std::string spinning_pool_;
};

BenchmarkClient::BenchmarkClient(std::function<void(const std::string&)> log_warning)
    : log_warning_(std::move(log_warning)),
      process_([server = std::make_shared<BenchmarkServer>()](const std::string& request) {
        return server->handle_request(request);
      }) {}

std::expected<std::string, std::string> BenchmarkClient::send_request(const Request& request,
                                                                      const std::string& vendor) {
  if (remaining_seconds() <= 0) return std::unexpected("the budget is exhausted");
  // Far more than the slowest LAPACK needs, including the generation of the matrix.
  const bool may_start_cuda = request.kind == RequestKind::describe_gpus || request.options.shares.uses_gpus();
  const double timeout_seconds = (may_start_cuda ? 60 : 4) + request.shape.flops() / 5e8 + request.shape.bytes() / 5e7;
  const std::string bytes(reinterpret_cast<const char*>(&request), sizeof request);
  const auto reply = process_.send_request(bytes + vendor, std::min(timeout_seconds, remaining_seconds() + 0.002));
  if (!reply) return std::unexpected(process_.get_error());
  if (reply->starts_with('!')) return std::unexpected(reply->substr(1));
  return *reply;
}

std::optional<std::string> BenchmarkClient::run(Request request, const TunedPlan& plan) {
  if (failed_vendors_.contains(plan.vendor)) return std::nullopt;
  request.options = make_options(plan);
  const RegisterBlock block = register_blocks_[request.shape.precision];
  request.options.register_block =
      block == RegisterBlock{} ? RegisterBlock{-1, -1} : block;  // zeros would select the profile's
  const std::string name =
      format_text("{} at n = {} ({})", request.shape.name(), request.shape.get_size(), describe(plan));
  const std::string key = format_text("{}{}x{}", name, block.vectors, block.cols);
  request.check = request.kind == RequestKind::time && !checked_plans_.contains(key);

  const auto reply = send_request(request, plan.vendor);
  if (reply && request.check) checked_plans_.insert(key);
  if (reply) return *reply;
  if (remaining_seconds() <= 0) return std::nullopt;
  log_warning_(
      format_text("{} {}{}", name, reply.error(), plan.vendor.empty() ? "" : ". This library is now excluded"));
  if (!plan.vendor.empty()) failed_vendors_.insert(plan.vendor);
  return std::nullopt;
}

std::optional<double> BenchmarkClient::time(const Shape& shape, const TunedPlan& plan) {
  const auto reply = run({.shape = shape}, plan);
  if (reply && get_seconds_) return get_seconds_(plan);
  return reply ? std::optional(std::stod(*reply)) : std::nullopt;
}

std::optional<double> BenchmarkClient::time_prefix(const Shape& shape, const TunedPlan& plan, double flops) {
  const auto reply = run({.kind = RequestKind::time_prefix, .shape = shape, .flops = flops}, plan);
  return reply ? std::optional(std::stod(*reply)) : std::nullopt;
}

std::optional<TaskCosts> BenchmarkClient::time_tasks(const Shape& shape, const TunedPlan& plan) {
  return parse_costs(run({.kind = RequestKind::time_tasks, .shape = shape}, plan));
}

std::optional<Rates::mapped_type> BenchmarkClient::measure_rates(const Shape& shape, const TunedPlan& plan,
                                                                 bool is_for_gpu) {
  auto rates = parse_costs(
      run({.kind = is_for_gpu ? RequestKind::rates_on_gpu : RequestKind::rates_on_cpu, .shape = shape}, plan));
  if (!rates) return std::nullopt;
  for (auto& [name, value] : *rates) value = 1e-9 / value;
  return rates;
}

cuda::DeviceList BenchmarkClient::describe_gpus() {
  const auto reply = send_request({.kind = RequestKind::describe_gpus}, "");
  if (!reply) return {{}, reply.error()};
  cuda::DeviceList device_list;
  std::istringstream lines(*reply);
  for (cuda::DeviceInfo device; std::getline(lines >> device.bytes >> std::ws, device.description);)
    device_list.devices.push_back(device);
  return device_list;
}

std::expected<BenchmarkClient::VendorInfo, std::string> BenchmarkClient::describe_vendor(const std::string& library) {
  return send_request({.kind = RequestKind::describe_vendor}, library).transform([](const std::string& reply) {
    return VendorInfo{reply.substr(1), reply.starts_with('-')};
  });
}

}  // namespace tessera::autotune
