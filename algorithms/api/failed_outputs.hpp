// The matrices that a queue's failed, cancelled and skipped jobs left undefined.
#pragma once

#include <cstdint>
#include <map>
#include <ranges>
#include <span>
#include <unordered_map>

#include "algorithms/dispatch/queue_context.hpp"

namespace tessera::detail {

/// Jobs are numbered from 1. Once the caller has seen that a job is done it may refill that job's matrices, so a
/// failure blocks only the jobs that were submitted before then. Pivots are not tracked, since they go with their
/// factors.
class FailedOutputs {
 public:
  /// Without operands or without memory to record them, all memory counts as undefined.
  void add_failure(std::uint64_t job_number, const AccessedRanges& ranges, int info) noexcept;

  /// Call in job order. `last_observed_job` is the last that the caller had seen done when it submitted this one.
  /// The outputs of an admitted job are defined again.
  Admission admit_job(const AccessedRanges& ranges, std::uint64_t last_observed_job) noexcept;

 private:
  struct Failure {
    OperandAccess output;
    std::uint64_t job_number;
    int info;
  };

  using Failures = std::multimap<std::uintptr_t, Failure>;

  /// The failures whose start address allows an overlap with `region`.
  std::ranges::subrange<Failures::iterator> find_candidates(const MemoryRegion& region);
  void erase_overwritten(const OperandAccess& output);

  /// By start address.
  Failures failures_;
  std::uintptr_t longest_extent_ = 0;
  std::uint64_t last_failed_job_ = 0;
  std::uint64_t last_unrecorded_job_ = 0;
  /// The `info` of failed factorizations by A's address, which outlasts the caller's observation.
  std::unordered_map<std::uintptr_t, int> failed_pivots_;
};

inline void FailedOutputs::add_failure(std::uint64_t job_number, const AccessedRanges& ranges, int info) noexcept {
  last_failed_job_ = job_number;
  if (ranges.operands[0].entry_bytes == 0) last_unrecorded_job_ = job_number;
  try {
    for (const OperandAccess& output : std::span(ranges.operands).first<matrix_operand_count>()) {
      if (!output.is_written || output.region.is_empty()) continue;
      const auto [first, last] = failures_.equal_range(output.region.begin);
      auto entry =
          std::find_if(first, last, [&](const auto& other) { return other.second.output.region == output.region; });
      if (entry == last) entry = failures_.emplace(output.region.begin, Failure{});
      entry->second = {output, job_number, info};
      longest_extent_ = std::max(longest_extent_, output.region.get_end() - output.region.begin);
    }
    if (ranges.can_fail && info > 0) failed_pivots_[ranges.operands[0].region.begin] = info;
  } catch (const std::bad_alloc&) {
    last_unrecorded_job_ = job_number;
  }
}

inline Admission FailedOutputs::admit_job(const AccessedRanges& ranges, std::uint64_t last_observed_job) noexcept {
  const bool may_read_anything = ranges.operands[0].entry_bytes == 0;
  if ((may_read_anything ? last_failed_job_ : last_unrecorded_job_) > last_observed_job)
    return {.has_failed_input = true};
  if (last_failed_job_ <= last_observed_job) {
    failures_.clear();
    longest_extent_ = 0;
  }
  const auto matrices = std::span(ranges.operands).first<matrix_operand_count>();
  for (const OperandAccess& input : matrices) {
    if (!input.is_read) continue;
    for (const auto& [address, failure] : find_candidates(input.region)) {
      if (failure.job_number > last_observed_job && have_common_bytes(input, failure.output))
        return {.has_failed_input = true, .info = failure.info};
    }
  }
  const auto pivot = failed_pivots_.find(matrices[0].region.begin);
  const int info = ranges.reads_factors && pivot != failed_pivots_.end() ? pivot->second : 0;
  for (const OperandAccess& output : matrices) {
    if (!output.is_written) continue;
    erase_overwritten(output);
    if (info == 0) failed_pivots_.erase(output.region.begin);
  }
  return {.info = info};
}

inline auto FailedOutputs::find_candidates(const MemoryRegion& region) -> std::ranges::subrange<Failures::iterator> {
  if (region.is_empty() || region.get_end() < region.begin) return {failures_.end(), failures_.end()};
  return {failures_.lower_bound(region.begin - std::min(region.begin, longest_extent_)),
          failures_.lower_bound(region.get_end())};
}

inline void FailedOutputs::erase_overwritten(const OperandAccess& output) {
  for (auto [entry, last] = find_candidates(output.region); entry != last;) {
    const OperandAccess& failed = entry->second.output;
    const bool is_overwritten = output.part == Part::all ? output.region.contains(failed.region)
                                                         : output.region == failed.region && output.part == failed.part;
    entry = is_overwritten ? failures_.erase(entry) : std::next(entry);
  }
}

}  // namespace tessera::detail
