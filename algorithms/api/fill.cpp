#include <atomic>
#include <tessera/fill.hpp>

#include "algorithms/dispatch/arguments.hpp"
#include "algorithms/dispatch/shared_loop.hpp"
#include "scheduler_cfg/environment.hpp"

namespace tessera {

void detail::for_each_range(Index line_count, Index line_length, const std::function<void(Index, Index)>& body,
                            const Options& options) {
  check_size(FunctionName{"fill"}, "A", line_length, line_count);
  check_options(FunctionName{"fill"}, options);
  // An entry may cost a quadrature or one subtraction, so the chunks are small but the threshold is not.
  constexpr Index chunk_entries = 2048;
  constexpr Index min_shared_entries = 8192;
  const Index chunk_lines = ceil_div(chunk_entries, std::max<Index>(1, line_length));
  const bool is_small = options.workers == 0 && line_count * line_length < min_shared_entries;
  const int workers = is_small ? 1 : Environment::current().get_max_parallel_workers(options);

  std::atomic<bool> has_thrown{false};
  std::exception_ptr exception;
  share_loop(workers, ceil_div(line_count, chunk_lines), [&](Index chunk) {
    try {
      if (!has_thrown) body(chunk * chunk_lines, std::min(line_count, (chunk + 1) * chunk_lines));
    } catch (...) {
      if (!has_thrown.exchange(true)) exception = std::current_exception();
    }
  });
  if (exception) std::rethrow_exception(exception);
}

}  // namespace tessera
