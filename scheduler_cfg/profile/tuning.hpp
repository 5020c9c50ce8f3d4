// The look-up in the profiles that apply to this machine.
#pragma once

#include <array>
#include <atomic>
#include <filesystem>
#include <memory>

#include "scheduler_cfg/defaults.hpp"
#include "scheduler_cfg/profile/profile.hpp"

namespace tessera {

/// Rescales a plan from another size to a square `shape`, preserving the ratio of NB to the default. The result is
/// marked as a crossover, since it has not been searched.
TunedPlan rescale_plan(const TunedPlan& plan, const Shape& shape, const Platform& platform);

/// The order of the tuned square problem with the same work.
double get_equivalent_tuned_order(const Shape& shape);

class Tuning {
 public:
  /// Adds the sizes and register blocks that no earlier profile has provided.
  void add(const MachineProfile& machine, const std::filesystem::path& file);

  /// The profile's options for a call that requests `backend` and `workers` (0 for any). The result has 0 workers if no
  /// plan applies. `note` is set if a stale vendor was skipped.
  [[nodiscard]] Options look_up_plan(const Shape& shape, Backend backend, int workers, const Platform& platform,
                                     std::string_view& note) const;

  [[nodiscard]] RegisterBlock get_register_block(char precision) const {
    return register_blocks_[get_precision_index(precision)];
  }

  /// From the measured rate of this routine at the nearest size, if there is one.
  [[nodiscard]] std::optional<double> predict_seconds(const Shape& shape, int workers, const Platform& platform) const;

  /// Describes the profile entries that `look_up_plan` uses.
  [[nodiscard]] std::string explain(const Shape& shape, int workers, const Platform& platform) const;

 private:
  struct Vendor {
    std::string library;
    std::string description;
    std::string stale_diagnostic;
    /// Evaluated lazily, since that loads the library.
    enum class State { unknown, current, stale };
    mutable std::atomic<State> state{State::unknown};

    [[nodiscard]] bool is_current() const;
  };

  struct Row {
    TunedPlan plan;
    std::shared_ptr<const Vendor> vendor;
    /// NB over the ideal NB, or 0. Evaluated lazily, since that queries the machine.
    std::unique_ptr<std::atomic<double>> nb_ratio;
    /// The source profile, and the first and last size of the table in it.
    std::string file;
    Index first_n;
    Index last_n;

    [[nodiscard]] bool covers(double order) const;
  };

  struct Table {
    Shape routine;
    int cores;
    SizeTable<Row> rows;
  };

  /// The rows around a size, which coincide beyond the ends.
  struct Match {
    const Table* table = nullptr;
    const Row* near = nullptr;
    const Row* far = nullptr;
    double order = 0;
    /// The call's worker limit.
    int cores = 0;
  };

  static std::size_t get_precision_index(char precision) {
    return precision == 'd' ? 0 : precision == 's' ? 1 : precision == 'c' ? 2 : 3;
  }
  [[nodiscard]] Match match(const Shape& shape, int worker_limit, const Platform& platform) const;
  static Match match_tables(const std::vector<Table>& tables, double order, int cores);
  static Index interpolate_nb(const Match& match, const Shape& shape, int workers, const Platform& platform);

  /// By scalar and routine, and then in ascending order of cores.
  std::array<std::array<std::vector<Table>, routine_descriptors.size()>, 4> tables_;
  std::array<RegisterBlock, 4> register_blocks_{};
};

}  // namespace tessera
