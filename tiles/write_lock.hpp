#pragma once

#include <chrono>
#include <filesystem>
#include <optional>

#include "tiles/deferred_signals.hpp"

namespace tessera {

/// Excludes other threads and processes, also on other machines, between a file's read and its write. It is an `flock`
/// on FILE.lock, or the directory FILE.lockdir on a file system without locks. Both are removed on release.
class WriteLock {
 public:
  /// Waits for at most `timeout`.
  /// \throws std::system_error
  WriteLock(const std::filesystem::path& file, std::chrono::milliseconds timeout);
  ~WriteLock();
  WriteLock(const WriteLock&) = delete;
  WriteLock& operator=(const WriteLock&) = delete;

  [[nodiscard]] bool owns_lock() const { return owns_lock_; }
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  bool try_lock_file();
  bool try_lock_directory();

  /// While the lock is held, so that no signal leaves it behind.
  std::optional<DeferredSignals> deferred_signals_;
  std::filesystem::path path_;
  int descriptor_ = -1;
  bool uses_directory_ = false;
  bool owns_lock_ = false;
};

}  // namespace tessera
