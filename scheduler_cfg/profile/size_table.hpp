// Tuned values by problem size.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <tessera/matrix_view.hpp>

namespace tessera {

/// Sizes are positive, and their distance is their ratio. `Size` is an integer, or a vector of one per dimension.
template <class Value, class Size = Index>
class SizeTable : public std::map<Size, Value, std::less<>> {
 public:
  using Base = std::map<Size, Value, std::less<>>;
  using Base::Base;
  using Entry = Base::value_type;

  struct Interval {
    const Entry* below;
    const Entry* above;

    /// A tie selects `above`.
    [[nodiscard]] const Entry* select_nearest(double size) const {
      return size * size < static_cast<double>(below->first) * static_cast<double>(above->first) ? below : above;
    }
  };

  /// The entries around `size`, which coincide at a stored size and beyond the ends. The table must not be empty.
  [[nodiscard]] Interval find_interval(double size) const {
    const auto above = this->lower_bound(size);
    if (above == this->end()) return {&*this->rbegin(), &*this->rbegin()};
    return {above == this->begin() || static_cast<double>(above->first) == size ? &*above : &*std::prev(above),
            &*above};
  }

  /// The last entry up to `size`, or null.
  [[nodiscard]] const Entry* find_floor(double size) const {
    const auto above = this->upper_bound(size);
    return above == this->begin() ? nullptr : &*std::prev(above);
  }

  /// Null if no entry has as many dimensions as `size`.
  [[nodiscard]] const Entry* find_nearest(const Size& size) const {
    if (this->empty()) return nullptr;
    if constexpr (std::integral<Size>) {
      return find_interval(static_cast<double>(size)).select_nearest(static_cast<double>(size));
    } else {
      const auto nearest = std::ranges::min_element(*this, {}, [&](const Entry& entry) {
        double distance = entry.first.size() == size.size() ? 0 : HUGE_VAL;
        for (std::size_t axis = 0; axis < std::min(size.size(), entry.first.size()); ++axis)
          distance += std::abs(std::log(static_cast<double>(entry.first[axis]) / static_cast<double>(size[axis])));
        return distance;
      });
      return nearest->first.size() == size.size() ? &*nearest : nullptr;
    }
  }
};

}  // namespace tessera
