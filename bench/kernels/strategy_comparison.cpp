
#include "bench/kernels/harness.hpp"
#include "tiles/format.hpp"

namespace tessera::kernels {

using namespace autotune;

void compare_strategies(const Space& space, const std::function<double(const Point&)>& seconds, Point best_known,
                        int seed_count) {
  constexpr double max_ratio = 1.02;
  const std::map<Strategy, int> max_point_counts{
      {Strategy::learned, 150}, {Strategy::greedy, 150}, {Strategy::random, 1000}};
  const auto ratio_to_best = [&](const Point& point) {
    return measure_time_ratio([&] { return seconds(best_known); }, [&] { return seconds(point); });
  };

  std::map<Strategy, std::vector<SearchResult>> results;
  for (std::uint64_t seed = 1; seed <= static_cast<std::uint64_t>(seed_count); ++seed) {
    std::mt19937_64 random(~seed);
    const Point start = space.sample_point(random).value();
    for (const auto& [strategy, max_count] : max_point_counts) {
      SearchOptions options{.strategy = strategy, .budget_seconds = 3600, .hints = {start}, .seed = seed};
      options.most_points = options.patience = max_count;
      const SearchResult& result = results[strategy].emplace_back(search(space, seconds, options));
      if (ratio_to_best(result.best->point) < 1) best_known = result.best->point;
    }
  }

  // The searches' own timings have a selection bias, so each incumbent is timed again.
  print_line("  Best known: {}\n  Evaluations until within 2% of it (and the winner's time ratio):",
             to_string(best_known));
  for (const auto& [strategy, runs] : results) {
    print_text("    {:<8}", strategy_names[static_cast<int>(strategy)]);
    for (const SearchResult& result : runs) {
      const std::vector<Evaluation>& evaluations = result.evaluations;
      const auto first = std::ranges::find_if(evaluations, [&](const Evaluation& evaluation) {
        const bool was_incumbent = &evaluation == evaluations.data() || evaluation.status == ComparisonStatus::faster;
        return was_incumbent && evaluation.cost < 1.3 * result.best->cost &&
               ratio_to_best(evaluation.point) <= max_ratio;
      });
      const bool missed = first == evaluations.end();
      print_text("  {}{:>4} ({:.3f})", missed ? '>' : ' ', first - evaluations.begin() + (missed ? 0 : 1),
                 ratio_to_best(result.best->point));
    }
    std::puts("");
  }
}

}  // namespace tessera::kernels
