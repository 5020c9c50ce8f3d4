// Which loops to fuse, after the Build to Order compiler: a traffic model ranks the variants, the best are measured,
// and a paired t-test tells which fusions need no search.
#include <cblas.h>

#include <thread>

#include "bench/command_line.hpp"
#include "bench/kernels/fused_loops.hpp"
#include "tiles/format.hpp"

namespace tessera::kernels {
namespace {

using namespace autotune;
using namespace bench;

struct Flags {
  Index n = 6000;
  bool is_check_only = false;
};

struct Case {
  const char* name;
  Chain chain;
  Space space;
  /// The fusion points that involve only a vector operation.
  std::vector<std::string> vector_fusion_points;
};

std::vector<Case> list_cases() {
  const std::vector<Value> two{unfused, outer};
  const std::vector<Value> three{unfused, outer, inner};
  // The two products share a loop only if the vector steps between them are in it too.
  const auto feeds_product = [](const Point& p) {
    return p["products"] == unfused || (p["scale"] == outer && p["add"] == outer);
  };
  return {
      {"GEMVER",
       Chain::gemver,
       {{{"updates", three}, {"dot", three}, {"scale", two}, {"add", two}, {"products", two}}, feeds_product},
       {"scale", "add"}},
      {"GESUMMV",
       Chain::gesummv,
       {{{"products", three}, {"alpha", two}, {"beta", two}, {"add", two}}},
       {"alpha", "beta", "add"}},
      {"DGEMVT", Chain::dgemvt, {{{"scale", two}, {"add", two}, {"products", two}}, feeds_product}, {"scale", "add"}}};
}

void run_reference(Chain chain, Operands& o) {
  std::ranges::fill(chain == Chain::gesummv ? std::span<double>() : o.w, 0);
  for (Index j = 0; j < o.n; ++j) {
    const double* const a = &o.a[j * o.ld];
    double* const b = &o.b[j * o.ld];
    const double* const m = chain == Chain::dgemvt ? a : b;
    for (Index i = 0; i < o.n && chain == Chain::gemver; ++i) b[i] = a[i] + o.u1[i] * o.v1[j] + o.u2[i] * o.v2[j];
    o.x[j] = chain == Chain::gesummv ? 0 : o.z[j];
    for (Index i = 0; i < o.n; ++i) o.x[j] += (o.beta * m[i] + (chain == Chain::gesummv ? o.alpha * a[i] : 0)) * o.y[i];
    for (Index i = 0; i < o.n && chain != Chain::gesummv; ++i) o.w[i] += o.alpha * m[i] * o.x[j];
  }
}

void run_openblas(Chain chain, Operands& o) {
  const auto [n, ld] = std::array{static_cast<int>(o.n), static_cast<int>(o.ld)};
  const auto gemv = [&, n = n, ld = ld](CBLAS_TRANSPOSE op, double factor, auto& m, auto& from, double beta, auto& to) {
    cblas_dgemv(CblasColMajor, op, n, n, factor, m.data(), ld, from.data(), 1, beta, to.data(), 1);
  };
  if (chain == Chain::gesummv) {
    gemv(CblasTrans, o.alpha, o.a, o.y, 0, o.x);
    return gemv(CblasTrans, o.beta, o.b, o.y, 1, o.x);
  }
  if (chain == Chain::gemver) {
    cblas_dcopy(n * ld, o.a.data(), 1, o.b.data(), 1);
    cblas_dger(CblasColMajor, n, n, 1, o.u1.data(), 1, o.v1.data(), 1, o.b.data(), ld);
    cblas_dger(CblasColMajor, n, n, 1, o.u2.data(), 1, o.v2.data(), 1, o.b.data(), ld);
  }
  Array<double>& m = chain == Chain::gemver ? o.b : o.a;
  cblas_dcopy(n, o.z.data(), 1, o.x.data(), 1);
  gemv(CblasTrans, o.beta, m, o.y, 1, o.x);
  gemv(CblasNoTrans, o.alpha, m, o.x, 0, o.w);
}

void check(const Case& c, Index n, int threads, const std::string& description,
           const std::function<void(Operands&)>& run) {
  Operands actual(n, threads);
  Operands expected(n, threads);
  run(actual);
  run_reference(c.chain, expected);
  for (const auto result : {&Operands::x, &Operands::w})
    require_close(actual.*result, expected.*result, c.name + (" " + description));
  for (Index j = 0; j < n; ++j)
    require_close(actual.b.subspan(j * actual.ld, n), expected.b.subspan(j * actual.ld, n),
                  c.name + (" " + description));
}

void check_all(const Case& c) {
  for (const Index n : {1, 77}) {
    check(c, n, 1, "by OpenBLAS", [&](Operands& o) { run_openblas(c.chain, o); });
    for (const Point& point : c.space.list_points())
      check(c, n, 3, "with " + to_string(point), [&](Operands& o) { run_fused(c.chain, o, point, 3); });
  }
}

void benchmark_case(const Case& c, Operands& operands, int threads) {
  const auto seconds = [&](const Point& point) {
    return seconds_of([&] { run_fused(c.chain, operands, point, threads); });
  };
  const std::vector<Point> variants = c.space.list_points();
  const Point best = search(c.space, seconds, {.strategy = Strategy::exhaustive, .budget_seconds = 3600}).best->point;
  const auto report = [&](const char* label, const SearchResult& result) {
    const Point& found = result.best->point;
    print_line("  {:<22} {:>2} of {} measured, {:.3f} of the exhaustive best's time: {}", label,
               result.evaluations.size(), variants.size(),
               measure_time_ratio([&] { return seconds(best); }, [&] { return seconds(found); }), to_string(found));
  };
  std::puts(c.name);

  const CostModel traffic{.cost = [&](const Point& point) { return estimate_traffic(c.chain, operands, point); },
                          .tolerance = 0.1};
  const SearchResult hybrid = search(c.space, seconds, {.strategy = Strategy::hybrid, .model = traffic});
  report("Hybrid search:", hybrid);

  SearchOptions without_vectors{.strategy = Strategy::exhaustive, .budget_seconds = 3600};
  for (const Parameter& fusion_point : c.space.parameters()) {
    const auto [ratio, pair_count, is_significant] = effect_of(c.space, fusion_point.name, seconds, variants);
    const bool is_dropped = !is_significant && std::ranges::count(c.vector_fusion_points, fusion_point.name) > 0;
    if (is_dropped) without_vectors.fixed[fusion_point.name] = outer;
    print_line("  Fusing at {:<9} time x {:.3f} ({:.3f} to {:.3f}, {:>2} pairs){}", fusion_point.name, ratio.estimate,
               ratio.low, ratio.high, pair_count,
               is_dropped       ? ", dropped"
               : pair_count < 2 ? ", too few to test"
               : is_significant ? ", significant"
                                : "");
  }
  report("Without the dropped:", search(c.space, seconds, without_vectors));

  const auto time_after_idle = [](const std::function<void()>& work) {
    std::this_thread::sleep_for(std::chrono::milliseconds(150));  // each side's threads spin after a call
    work();
    return seconds_of(work);
  };
  const Point& tuned = hybrid.best->point;
  print_line("  {:.1f} ms, {:.2f} times as fast as OpenBLAS", hybrid.best->value * 1e3,
             measure_time_ratio([&] { return time_after_idle([&] { run_fused(c.chain, operands, tuned, threads); }); },
                                [&] { return time_after_idle([&] { run_openblas(c.chain, operands); }); }, 11));
}

void declare_flags(CLI::App& app, Flags& flags) {
  add_option(app, "--size", flags.n, "The matrices' order", CLI::Range(1, 46000));
  app.add_flag("--check", flags.is_check_only, "Only compare the variants with a reference implementation");
}

void run(const Flags& flags) {
  std::ranges::for_each(list_cases(), check_all);
  std::puts("Every variant agrees with the reference implementation.");
  if (flags.is_check_only) return;
  const auto threads = static_cast<int>(list_thread_counts().front());
  require_memory(16.0 * static_cast<double>(flags.n * flags.n), format_text("--size {}", flags.n));
  Operands operands(flags.n, threads);
  for (const Case& c : list_cases()) benchmark_case(c, operands, threads);
}

}  // namespace
}  // namespace tessera::kernels

int main(int argc, char** argv) {
  using namespace tessera::kernels;
  return run_program("Tunes the loop fusion of GEMVER, GESUMMV and DGEMVT.", argc, argv, declare_flags, run);
}
