/// \file
/// Asynchronous calls.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>
#include <tessera/solve.hpp>
#include <tuple>
#include <utility>

namespace tessera {

namespace detail {
struct JobState;
struct QueueState;
struct QueueTestAccess;

/// A matrix, or a container of scalars or pivots, that is not a view.
template <class Argument, class Type = std::remove_cvref_t<Argument>>
concept OwnsEntries = Viewable<Type> && (Scalar<ScalarOf<Type>> || std::same_as<ScalarOf<Type>, int>) &&
                      !std::is_trivially_destructible_v<Type>;

/// Whether `Count` arguments can be stored as these parameters, with at most the options missing.
template <std::size_t Count, class... Parameters>
concept TakesValues = ((!std::is_reference_v<Parameters> || std::same_as<Parameters, const Options&>) && ...) &&
                      (Count == sizeof...(Parameters) ||
                       (Count + 1 == sizeof...(Parameters) &&
                        std::same_as<std::tuple_element_t<Count, std::tuple<Parameters...>>, const Options&>));
}  // namespace detail

/// A call in a queue. Copies refer to the same one, and destroying them does not stop it.
class TESSERA_API Job {
 public:
  /// Returns once it and all the calls before it have finished, and rethrows the call's exception.
  Result wait() const;  // NOLINT(modernize-use-nodiscard): Result is
  [[nodiscard]] bool is_done() const;

  /// Stops it, and all the calls that are queued after it so far, since they may need its results. Only the tasks that
  /// are running finish, and the matrices are then partly overwritten. `Result::cancelled` tells whether it was
  /// stopped.
  void cancel() const;

 private:
  friend class Queue;

  explicit Job(std::shared_ptr<detail::JobState> state) : state_(std::move(state)) {}

  std::shared_ptr<detail::JobState> state_;
};

/// A job whose call returns something other than a `Result`.
template <class Value>
class ValueJob : public Job {
 public:
  /// As `Job::wait`. The value lives as long as a copy of this job does. If the job was stopped or skipped, a
  /// `Solution` has `Status::cancelled`, and any other type throws `std::runtime_error`.
  Value& wait() const {  // NOLINT(modernize-use-nodiscard, bugprone-derived-method-shadowing-base-method)
    if (Job::wait().cancelled && !(std::same_as<Value, Solution> && *value_))
      throw std::runtime_error("tessera: Queue: the job has no value, since it was cancelled or an earlier one failed");
    return **value_;
  }

 private:
  friend class Queue;

  ValueJob(Job job, std::shared_ptr<std::optional<Value>> value) : Job(std::move(job)), value_(std::move(value)) {}

  std::shared_ptr<std::optional<Value>> value_;
};

/// Runs calls on threads of its own, with the results that they would have sequentially. Where a call has the
/// NB of the previous call, and its matrices are identical or disjoint, each of its tasks starts as soon as its own
/// tiles are ready. A call on a factorization's output first waits for its `info`. Calls on the static schedule, as
/// small factorizations are unless `nb` is set, do not overlap.
///
///     tessera::Queue queue;
///     tessera::Job factored = queue.submit(tessera::potrf<double>, Uplo::lower, a);
///     tessera::Job solved = queue.submit(tessera::potrs<double>, Uplo::lower, a, b);
///
/// Do not access the matrices until their jobs are done. A job that reads the output of one that failed, threw or was
/// cancelled is skipped, with `Result::cancelled` set. Once `wait` or `is_done` has shown that job or a later one done,
/// its matrices may be refilled and submitted again. A queue does not work in a child that was forked after its
/// construction.
class TESSERA_API Queue {
 public:
  /// The options are those of every call.
  explicit Queue(const Options& options = {});
  /// Waits for all its jobs.
  ~Queue();
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;

  /// Takes `solve` or any routine of lapack.hpp or blas.hpp. Returns a `Job`, or for `solve` a `ValueJob<Solution>`.
  /// The options may be left out. A call with options of its own counts as any other callable.
  template <class Value, class... Parameters, class... Arguments>
    requires detail::TakesValues<sizeof...(Arguments), Parameters...>
  auto submit(Value (*routine)(Parameters...), Arguments&&... arguments) {
    // They are stored as the routine's parameter types, so a vector of pivots becomes a span and is not copied.
    return [&]<std::size_t... Indices>(std::index_sequence<Indices...> /*indices*/) {
      using Stored = std::tuple<std::remove_cvref_t<std::tuple_element_t<Indices, std::tuple<Parameters...>>>...>;
      static_assert(!((detail::OwnsEntries<Arguments> && !std::is_lvalue_reference_v<Arguments> &&
                       !detail::OwnsEntries<std::tuple_element_t<Indices, Stored>>) ||
                      ...),
                    "a temporary matrix or vector would be destroyed before the job runs");
      constexpr bool has_options = sizeof...(Arguments) == sizeof...(Parameters);
      return submit_call(
          [routine,
           stored = Stored(std::forward<Arguments>(arguments)...)]([[maybe_unused]] const Options& options) mutable {
            if constexpr (has_options) {
              return routine(std::move(std::get<Indices>(stored))...);
            } else {
              return routine(std::move(std::get<Indices>(stored))..., options);
            }
          },
          has_options ? nullptr : reinterpret_cast<Function>(routine));
    }(std::index_sequence_for<Arguments...>{});
  }

  /// Takes any other callable, and copies or moves its arguments as `std::thread` does. It is also given the options if
  /// it needs them as a last argument. Returns a `Job` for a `Result` or `void`, and otherwise a `ValueJob`.
  ///
  /// Its operands are unknown, so it overlaps no other job, and counts as reading and writing all memory.
  template <class Callable, class... Arguments>
  auto submit(Callable callable, Arguments&&... arguments) {
    static_assert(!((detail::OwnsEntries<Arguments> && std::is_lvalue_reference_v<Arguments>) || ...),
                  "the job would work on a copy: pass view(a), std::ref(a) or std::move(a)");
    return submit_call([callable = std::move(callable),
                        ... stored = std::forward<Arguments>(arguments)](const Options& options) mutable {
      if constexpr (std::invocable<Callable&, std::decay_t<Arguments>...>) {
        return std::invoke(callable, std::move(stored)...);
      } else {
        return std::invoke(callable, std::move(stored)..., options);
      }
    });
  }

 private:
  friend struct detail::QueueTestAccess;

  using Function = void (*)();

  template <class Call>
  auto submit_call(Call call, Function function = nullptr) {
    using Value = std::invoke_result_t<Call&, const Options&>;
    const auto shared = std::make_shared<Call>(std::move(call));  // std::function needs a copyable target
    if constexpr (std::same_as<Value, Result>) {
      return enqueue([shared](const Options& options) { return (*shared)(options); }, function);
    } else if constexpr (std::is_void_v<Value>) {
      return enqueue([shared](const Options& options) { return (*shared)(options), Result{}; }, function);
    } else {
      auto value = std::make_shared<std::optional<Value>>();
      if constexpr (std::same_as<Value, Solution>) value->emplace().status = Status::cancelled;
      const auto store_value = [shared, value](const Options& options) {
        [[maybe_unused]] const Value& stored = value->emplace((*shared)(options));
        Result result;
        if constexpr (std::same_as<Value, Solution>) {
          result.info = stored.status < Status::singular ? 0 : std::max(1, stored.info);
          result.cancelled = stored.status == Status::cancelled;
        }
        return result;
      };
      return ValueJob<Value>(enqueue(store_value, function), value);
    }
  }

  /// `function` is what `call` calls, if that is known.
  Job enqueue(std::function<Result(const Options&)> call, Function function);

  std::shared_ptr<detail::QueueState> state_;
};

}  // namespace tessera
