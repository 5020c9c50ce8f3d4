// A profile and its history file.
#pragma once

#include <filesystem>
#include <functional>

#include "scheduler_cfg/profile/profile.hpp"

namespace tessera::autotune {

struct Measurement {
  TunedPlan plan;
  double seconds = 0;
  /// Whether it became the incumbent. Such measurements form the search path.
  bool was_incumbent = false;
};

struct SearchKey {
  MachineKey machine;
  TableKey table;
  Index n = 0;

  auto operator<=>(const SearchKey&) const = default;
};

/// The latest search for each size, in the order of its measurements.
using History = std::map<SearchKey, std::vector<Measurement>>;

/// The history is a separate file, so that library calls need not parse it.
class ProfileStore {
 public:
  /// Keeps everything in memory.
  ProfileStore() = default;
  /// Reads both files, if they exist.
  /// \throws ProfileError if one is malformed or newer. It is then never overwritten.
  explicit ProfileStore(std::filesystem::path path);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  /// This machine's section.
  [[nodiscard]] const MachineProfile& machine() const { return machine_; }
  /// The backups of files that contained a user's comments.
  [[nodiscard]] const std::vector<std::filesystem::path>& backup_paths() const { return backup_paths_; }
  [[nodiscard]] std::vector<Measurement> history(const TableKey& table, Index n) const;

  /// Creates the directory, and checks that the files are writable.
  /// \throws std::system_error
  void prepare_to_write() const;

  /// Modifies this machine's section and writes the file at once, merging concurrent updates.
  void update(const std::function<void(MachineProfile&)>& change);

  /// Records a search. The history is written periodically, and by `save_history`.
  void record(const TableKey& table, Index n, std::vector<Measurement> measurements);
  void save_history();

 private:
  [[nodiscard]] std::filesystem::path history_path() const;
  void record_backup(const std::optional<std::filesystem::path>& backup_path);

  std::filesystem::path path_;
  bool is_in_memory_ = true;
  std::vector<std::filesystem::path> backup_paths_;
  MachineProfile machine_{MachineKey::current()};
  History history_;
  History unsaved_;
  double next_save_ = 0;
};

}  // namespace tessera::autotune
