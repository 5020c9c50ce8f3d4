// An unnamed file that holds a matrix's tiles.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <tessera/matrix_view.hpp>

namespace tessera {

/// It starts as zeros, and is deleted on close or on any process exit. No member is a cancellation point.
///
/// A forked child shares its parent's file until `prepare_to_write` gives it a copy. If the parent writes first, the
/// child's `check` throws.
class DiskFile {
 public:
  /// Reserves the space.
  /// \throws std::system_error
  DiskFile(const std::filesystem::path& directory, Index bytes);

  /// Must precede each sequence of writes.
  /// \throws std::system_error, and then the entries are unchanged
  void prepare_to_write();

  // From any thread. A failure is stored for `check_status`, since tasks cannot throw.
  void read(Index offset, void* to, Index bytes) noexcept;
  void write(Index offset, const void* from, Index bytes) noexcept;
  /// Starts reading in the background.
  void prefetch(Index offset, Index bytes) const noexcept;

  /// \throws std::system_error if any access has failed, or if another process has written the file
  void check_status() const;

  [[nodiscard]] Index bytes_moved() const { return bytes_moved_; }

 private:
  /// What `fork` shares between processes.
  struct SharedFile {
    SharedFile(const std::filesystem::path& directory, Index bytes);
    ~SharedFile();
    SharedFile(const SharedFile&) = delete;
    SharedFile& operator=(const SharedFile&) = delete;

    pid_t owner_pid;
    int descriptor = -1;
    /// Counts the owner's calls of `prepare_to_write`, in a shared mapping.
    std::atomic<std::uint64_t>* version = nullptr;
  };

  void copy_inherited_file();

  std::filesystem::path directory_;
  Index byte_count_;
  std::unique_ptr<SharedFile> file_;
  /// The version of the file that holds this process's entries.
  std::uint64_t expected_version_ = 0;
  std::atomic<int> error_{0};
  std::atomic<Index> bytes_moved_{0};
};

}  // namespace tessera
