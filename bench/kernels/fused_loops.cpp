// Highway includes this file once for each instruction set.
#include "bench/kernels/fused_loops.hpp"

#include <set>
#include <tuple>

#include "tiles/cpu/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "bench/kernels/fused_loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tessera::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
constexpr hn::ScalableTag<double> d;
using Vector = hn::Vec<decltype(d)>;
constexpr Index lanes = hn::MaxLanes(d);
/// Vectors per iteration of an inner loop, which hides the latency of a sum.
constexpr int unroll = 4;

/// The matrices and long vectors that a step goes through for each column.
struct Streams {
  const double* reads = nullptr;
  const double* writes = nullptr;
  const double* vector = nullptr;
};

// A step has `begin(j)`, `at(start, i, k)` for the k-th vector of an iteration at row i of the column at `start`, and
// `end(j)`.

/// To = From + u vᵀ.
struct RankOne {
  const double *from, *u, *v;
  double* to;
  double factor = 0;

  [[nodiscard]] Streams streams() const { return {from, to, u}; }
  void begin(Index j) { factor = v[j]; }
  void at(Index start, Index i, int /*k*/) const {
    Store(MulAdd(Load(d, u + i), Set(d, factor), Load(d, from + start + i)), d, to + start + i);
  }
  void end(Index /*j*/) const {}
};

/// t = Mᵀ y.
struct Dot {
  const double *matrix, *y;
  double* t;
  Vector sums[unroll]{};

  [[nodiscard]] Streams streams() const { return {matrix, nullptr, y}; }
  void begin(Index /*j*/) { std::fill_n(sums, unroll, Zero(d)); }
  void at(Index start, Index i, int k) { sums[k] = MulAdd(Load(d, matrix + start + i), Load(d, y + i), sums[k]); }
  void end(Index j) const { t[j] = GetLane(SumOfLanes(d, Add(Add(sums[0], sums[1]), Add(sums[2], sums[3])))); }
};

/// w += M x.
struct Axpy {
  const double *matrix, *x;
  double* w;
  double factor = 0;

  [[nodiscard]] Streams streams() const { return {matrix, nullptr, w}; }
  void begin(Index j) { factor = x[j]; }
  void at(Index start, Index i, int /*k*/) const {
    Store(MulAdd(Load(d, matrix + start + i), Set(d, factor), Load(d, w + i)), d, w + i);
  }
  void end(Index /*j*/) const {}
};

/// to = factor from + addend, on vectors. There may be no addend.
struct Combine {
  double factor;
  const double *from, *addend;
  double* to;

  [[nodiscard]] Streams streams() const { return {}; }
  void begin(Index /*j*/) const {}
  void at(Index /*start*/, Index /*i*/, int /*k*/) const {}
  void end(Index j) const { to[j] = factor * from[j] + (addend == nullptr ? 0 : addend[j]); }
};

template <class Use>
auto with_steps(Chain chain, Operands& o, double* w, const Use& use) {
  const auto [a, b, x, y, t, s] = std::array{o.a.data(), o.b.data(), o.x.data(), o.y.data(), o.t.data(), o.s.data()};
  const Combine scale{o.beta, t, nullptr, t};
  const Combine add_z{1, t, o.z.data(), x};
  if (chain == Chain::gemver) {
    return use(RankOne{a, o.u1.data(), o.v1.data(), b}, RankOne{b, o.u2.data(), o.v2.data(), b}, Dot{b, y, t}, scale,
               add_z, Axpy{b, x, w});
  }
  if (chain == Chain::dgemvt) return use(Dot{a, y, t}, scale, add_z, Axpy{a, x, w});
  return use(Dot{a, y, s}, Dot{b, y, t}, Combine{o.alpha, s, nullptr, s}, scale, Combine{1, t, s, x});
}

/// One loop down column j for all these steps.
template <class... Steps>
HWY_FLATTEN void run_column(Index j, Index ld, Steps... steps) {
  (steps.begin(j), ...);
  for (Index i = 0; i < ld; i += unroll * lanes) {
#pragma GCC unroll 4
    for (int k = 0; k < unroll; ++k) (steps.at(j * ld, i + k * lanes, k), ...);
  }
  (steps.end(j), ...);
}

/// Runs the first `count` of the steps that follow the first `skipped`. Each such run is a loop of its own.
template <class... Taken, class Next, class... Rest>
void run_step_range(Index skipped, Index count, Index j, Index ld, const std::tuple<const Taken&...>& taken,
                    const Next& next, const Rest&... rest) {
  const auto with_next = std::tuple_cat(taken, std::tie(next));
  if constexpr (sizeof...(Rest) > 0) {
    if constexpr (sizeof...(Taken) == 0) {
      if (skipped > 0) return run_step_range(skipped - 1, count, j, ld, taken, rest...);
    }
    if (count > 1) return run_step_range(0, count - 1, j, ld, with_next, rest...);
  }
  std::apply([&](const auto&... steps) { run_column(j, ld, steps...); }, with_next);
}

/// The end of the run of steps from `first` that are fused at least to `min_fusion`.
Index find_run_end(std::span<const autotune::Value> fusions, Index first, Fusion min_fusion) {
  while (first < std::ssize(fusions) && fusions[first] >= min_fusion) ++first;
  return first + 1;
}

}  // namespace

/// Every step accesses only its column, so a thread runs the whole chain without synchronization.
void run_columns(Chain chain, Operands& operands, std::span<const autotune::Value> fusions, Index first_col,
                 Index last_col, double* w) {
  with_steps(chain, operands, w, [&](const auto&... steps) {
    for (Index first = 0, last = 0; first <= std::ssize(fusions); first = last) {
      last = find_run_end(fusions, first, outer);
      for (Index j = first_col; j < last_col; ++j) {
        for (Index step = first, end = 0; step < last; step = end) {
          end = find_run_end(fusions, step, inner);
          run_step_range(step, end - step, j, operands.ld, std::tuple{}, steps...);
        }
      }
    }
  });
}

/// A loop reads each matrix that it touches once, and writes back each one that it modifies.
double count_traffic(Chain chain, Operands& operands, std::span<const autotune::Value> fusions) {
  const auto steps =
      with_steps(chain, operands, operands.w.data(), [](const auto&... all) { return std::vector{all.streams()...}; });
  const auto moved = [&](Fusion level, bool with_vectors) {
    Index value_count = 0;
    for (Index step = 0; step < std::ssize(steps);) {
      std::set<const double*> in{nullptr};
      std::set<const double*> out{nullptr};
      for (const Index end = find_run_end(fusions, step, level); step < end; ++step) {
        in.insert({steps[step].reads, steps[step].writes, with_vectors ? steps[step].vector : nullptr});
        out.insert(steps[step].writes);
      }
      value_count += std::ssize(in) + std::ssize(out) - 2;
    }
    return static_cast<double>(value_count);
  };
  constexpr double cache_weight = 0.1;
  return moved(outer, false) + cache_weight * moved(inner, true);
}

}  // namespace tessera::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tessera::kernels {

HWY_EXPORT(run_columns);

Operands::Operands(Index order, int max_threads)
    : n(order),
      ld((order + 31) / 32 * 32),
      a(make_random_array(ld * n, 0)),
      b(make_random_array(ld * n, 1)),
      parts(ld * max_threads) {
  std::uint64_t seed = 2;
  for (Array<double>* const vector : {&u1, &v1, &u2, &v2, &x, &y, &z, &w, &t, &s}) {
    *vector = make_random_array(ld, seed++);
    std::ranges::fill(vector->subspan(n), 0);
  }
}

void run_fused(Chain chain, Operands& operands, std::span<const autotune::Value> fusions, int threads) {
  const auto run = HWY_DYNAMIC_DISPATCH(run_columns);
  const Index n = operands.n;
  std::fill_n(operands.parts.begin(), threads * operands.ld, 0);
#pragma omp parallel for num_threads(threads)
  for (int thread = 0; thread < threads; ++thread)
    run(chain, operands, fusions, n * thread / threads, n * (thread + 1) / threads,
        &operands.parts[thread * operands.ld]);
  for (Index i = 0; i < n && chain != Chain::gesummv; ++i) {
    operands.w[i] = 0;
    for (int thread = 0; thread < threads; ++thread)
      operands.w[i] += operands.alpha * operands.parts[thread * operands.ld + i];
  }
}

double estimate_traffic(Chain chain, Operands& operands, std::span<const autotune::Value> fusions) {
  return HWY_STATIC_DISPATCH(count_traffic)(chain, operands, fusions);
}

}  // namespace tessera::kernels
#endif
