#include <algorithm>
#include <cmath>
#include <tessera/autotune/tuner.hpp>
#include <utility>

#include "autotune/search/kernel_file.hpp"
#include "scheduler_cfg/cpu_model.hpp"
#include "scheduler_cfg/profile/size_table.hpp"
#include "tiles/atomic_file.hpp"
#include "tiles/format.hpp"

namespace tessera::autotune {
namespace {

const std::vector<Value>& validate_size(const Size& size) {
  if (size.extents.empty() || std::ranges::min(size.extents) < 1)
    throw std::invalid_argument(format_text("tessera: size = {} must be one or more positive numbers", size.extents));
  return size.extents;
}

struct SizeResult {
  Point best;
  std::vector<Evaluation> history;
};

NamedValues to_named_values(const Space& space, const Point& point) {
  NamedValues named;
  for (std::size_t i = 0; i < point.size(); ++i) named[space.parameters()[i].name] = point[i];
  return named;
}

/// A kernel may index a table by a value, so stored values that are not in the space are rejected.
std::optional<Point> to_point(const Space& space, const NamedValues& named) {
  Point point;
  for (const Parameter& parameter : space.parameters()) {
    if (named.contains(parameter.name)) point.push_back(named.at(parameter.name));
  }
  return point.size() == named.size() && space.contains_point(point) ? space.constrain(point) : std::nullopt;
}

void check_hints(const Space& space, const SearchOptions& options) {
  for (const Point& hint : options.hints) {
    if (!space.contains_point(hint))
      throw std::invalid_argument(format_text("tessera: the hint ({}) is not in the space", to_string(hint)));
  }
  for (const auto& [name, value] : options.fixed) {
    if (!std::ranges::binary_search(space.parameters()[space.get_parameter_index(name)].values, value))
      throw std::invalid_argument(format_text("tessera: the fixed value {} = {} is not in the space", name, value));
  }
}

/// The best successful evaluations, in ascending order of cost.
std::vector<Evaluation> select_history(std::vector<Evaluation> evaluations) {
  constexpr std::size_t max_history_size = 256;
  std::erase_if(evaluations,
                [](const Evaluation& evaluation) { return !std::isfinite(evaluation.cost) || evaluation.cost <= 0; });
  std::ranges::stable_sort(evaluations, {}, &Evaluation::cost);
  evaluations.resize(std::min(evaluations.size(), max_history_size));
  return evaluations;
}

}  // namespace

struct Tuner::Results : SizeTable<SizeResult, std::vector<Value>> {};

Tuner::Tuner(std::string kernel, Space space, std::filesystem::path file)
    : kernel_(std::move(kernel)), space_(std::move(space)), file_(std::move(file)) {
  check_toml_string(kernel_, "kernel name");
  for (const Parameter& parameter : space_.parameters()) check_toml_string(parameter.name, "parameter name");
  const auto results = std::make_shared<Results>();
  results_ = results;
  if (file_.empty()) return;
  file_ = std::filesystem::absolute(file_);  // the working directory may change
  const std::string cpu = get_cpu_model();
  for (const auto& [key, record] : KernelFile::read_if_exists(file_)) {
    const auto best = key.name == kernel_ && key.cpu == cpu ? to_point(space_, record.best) : std::nullopt;
    if (!best) continue;
    SizeResult& tuned = (*results)[key.size] = {*best, {}};
    for (const auto& [named, value, cost] : record.history) {
      if (const auto point = to_point(space_, named))
        tuned.history.push_back({*point, ComparisonStatus::same, value, cost});
    }
  }
}

std::optional<Point> Tuner::look_up(const Size& size) const {
  const auto* const nearest = results_->find_nearest(validate_size(size));
  return nearest == nullptr ? std::nullopt : std::optional(nearest->second.best);
}

std::vector<Evaluation> Tuner::history(const Size& size) const {
  const auto found = results_->find(validate_size(size));
  return found == results_->end() ? std::vector<Evaluation>{} : found->second.history;
}

SearchResult Tuner::minimize(const Size& size, const Objective& measure, SearchOptions options) {
  check_hints(space_, options);
  if (const auto nearest = look_up(size)) options.hints.push_back(*nearest);
  if (options.previous_evaluations.empty()) options.previous_evaluations = history(size);
  if (!file_.empty()) {
    prepare_to_replace(file_);
    KernelFile::read_if_exists(file_);  // rejects a malformed file before the search
  }

  SearchResult result = search(space_, measure, options);
  if (!result.best)
    throw std::runtime_error(format_text("tessera: the kernel {:?} gave no measurement at any point{}{}", kernel_,
                                         result.last_failure.empty() ? "" : ": ", result.last_failure));
  if (!file_.empty() && !space_.contains_point(result.best->point))
    throw std::invalid_argument(
        format_text("tessera: the constraint produced ({}), which is not in the space", to_string(result.best->point)));
  const SizeResult tuned{result.best->point, select_history(result.evaluations)};
  const auto results = std::make_shared<Results>(*results_);
  (*results)[size.extents] = tuned;
  results_ = results;
  if (file_.empty()) return result;
  KernelRecord record{to_named_values(space_, tuned.best)};
  for (const Evaluation& evaluation : tuned.history)
    record.history.push_back({to_named_values(space_, evaluation.point), evaluation.value, evaluation.cost});
  KernelFile::update(file_, [&](auto& kernels) { kernels[{kernel_, get_cpu_model(), size.extents}] = record; });
  return result;
}

}  // namespace tessera::autotune
