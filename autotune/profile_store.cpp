#include "autotune/profile_store.hpp"

#include <tessera/autotune/objective.hpp>

#include "scheduler_cfg/profile/profile_file.hpp"
#include "tiles/atomic_file.hpp"

namespace tessera::autotune {
namespace {

namespace fs = std::filesystem;

struct HistorySchema {
  using Content = History;
  static constexpr TomlFormat format{
      2, "search", "What Tessera's tuner measured. Its next search starts from here. The file may be deleted."};

  static void read_section(const TableReader& reader, History& history) {
    reader.reject_unknown_keys({"cpu", "kernels", "name", "cores", "measured"});
    const TableKey table{reader.get_string("name"), reader.get_count("cores")};
    for (const TableReader& row : reader.get_tables("measured")) {
      row.reject_unknown_keys({"plan", "seconds", "led"});
      const TunedPlan plan = read_plan(row.get_table("plan"), table.second);
      history[{{reader.get_string("cpu"), reader.get_string("kernels")}, table, plan.n}].push_back(
          {plan, row.get_positive_number("seconds"), row.get_boolean("led")});
    }
  }

  static toml::array write_sections(const History& history) {
    toml::array sections;
    for (const auto& [key, measurements] : history) {
      toml::array rows;
      for (const auto& [plan, seconds, was_incumbent] : measurements) {
        toml::table row{{"plan", to_toml(plan)}, {"seconds", seconds}};
        if (was_incumbent) row.insert("led", true);
        rows.push_back(make_inline(row));
      }
      sections.push_back(toml::table{{"cpu", key.machine.cpu},
                                     {"kernels", key.machine.kernels},
                                     {"name", key.table.first},
                                     {"cores", key.table.second},
                                     {"measured", rows}});
    }
    return sections;
  }
};
using HistoryFile = TomlFile<HistorySchema>;

}  // namespace

ProfileStore::ProfileStore(fs::path path) : path_(std::move(path)), is_in_memory_(false) {
  machine_ = ProfileFile::read_if_exists(path_).find_or_add(machine_.key);
  history_ = HistoryFile::read_if_exists(history_path());
}

fs::path ProfileStore::history_path() const { return fs::path(path_).replace_extension(".history.toml"); }

std::vector<Measurement> ProfileStore::history(const TableKey& table, Index n) const {
  const auto found = history_.find({machine_.key, table, n});
  return found == history_.end() ? std::vector<Measurement>{} : found->second;
}

void ProfileStore::prepare_to_write() const {
  if (is_in_memory_) return;
  prepare_to_replace(path_);
  check_writable(history_path());
}

void ProfileStore::record_backup(const std::optional<fs::path>& backup_path) {
  if (backup_path) backup_paths_.push_back(*backup_path);
}

void ProfileStore::update(const std::function<void(MachineProfile&)>& change) {
  if (is_in_memory_) return change(machine_);
  record_backup(ProfileFile::update(path_, [&](Profile& profile) {
    MachineProfile& machine = profile.find_or_add(machine_.key);
    change(machine);
    machine_ = machine;
  }));
}

void ProfileStore::record(const TableKey& table, Index n, std::vector<Measurement> measurements) {
  const SearchKey key{machine_.key, table, n};
  history_[key] = unsaved_[key] = std::move(measurements);
  if (get_monotonic_seconds() >= next_save_) save_history();
}

void ProfileStore::save_history() {
  constexpr double seconds_between_saves = 5;
  next_save_ = get_monotonic_seconds() + seconds_between_saves;
  if (unsaved_.empty() || is_in_memory_) return;
  record_backup(HistoryFile::update(history_path(), [&](History& history) {
    for (const auto& [key, measurements] : unsaved_) history[key] = measurements;
  }));
  unsaved_.clear();
}

}  // namespace tessera::autotune
