// Partitions of tile rows and columns. They are computed on demand, so a submission loop allocates nothing for them.
#pragma once

#include <algorithm>
#include <iterator>

#include "dag/data.hpp"

namespace tessera::dag {

/// Tile columns from `first` up to `last`.
struct Columns {
  Index first;
  Index last;
};

/// Rows distributed cyclically over `owner_count` owners, with each owner's part split evenly into groups.
class RowGroups {
 public:
  /// A part has `group_count` groups, or fewer if it has fewer rows, or more if one would exceed `max_group_rows`.
  RowGroups(Rows rows, Index owner_count, Index group_count, Index max_group_rows)
      : part_{rows.first, rows.last, rows.step * owner_count},
        owners_end_(std::min(rows.last, rows.first + owner_count)),
        requested_group_count_(group_count),
        max_group_rows_(max_group_rows) {
    start_part();
  }

  [[nodiscard]] RowGroups begin() const { return *this; }
  [[nodiscard]] static std::default_sentinel_t end() { return {}; }
  Rows operator*() const { return {get_boundary(group_), get_boundary(group_ + 1), part_.step}; }
  bool operator==(std::default_sentinel_t /*end*/) const { return part_.first >= owners_end_; }

  void operator++() {
    if (++group_ < group_count_) return;
    ++part_.first;
    start_part();
  }

  /// The owners that have a row, and have not been iterated over.
  [[nodiscard]] Index count_owners() const { return std::max<Index>(0, owners_end_ - part_.first); }

 private:
  void start_part() {
    row_count_ = part_.count();
    group_count_ = std::min(row_count_, requested_group_count_);
    if (row_count_ > max_group_rows_) group_count_ = std::max(group_count_, ceil_div(row_count_, max_group_rows_));
    group_ = 0;
  }

  [[nodiscard]] Index get_boundary(Index group) const {
    return std::min(part_.last, part_.first + row_count_ * group / group_count_ * part_.step);
  }

  Rows part_;
  Index owners_end_;
  Index requested_group_count_;
  Index max_group_rows_;
  Index row_count_ = 0;
  Index group_count_ = 0;
  Index group_ = 0;
};

}  // namespace tessera::dag
