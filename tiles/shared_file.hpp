// TOML files that several tuners update, and that users edit.
#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <optional>
#include <ostream>

namespace tessera {

/// Under the file's lock, calls `merge`, which reads the file and writes its new contents, and replaces the file.
/// If that drops a comment, the old file is first copied to FILE.bak, or to FILE.bak.2 and so on if that exists.
/// \returns the path of that backup
/// \throws std::runtime_error if the lock is still held after `lock_timeout`. The new contents are then in
///         FILE.unmerged, which is numbered likewise.
std::optional<std::filesystem::path> update_shared_file(
    const std::filesystem::path& path, const std::function<void(std::ostream&)>& merge,
    std::chrono::milliseconds lock_timeout = std::chrono::minutes(1));

}  // namespace tessera
