// Atomic replacement of files.
#pragma once

#include <filesystem>
#include <functional>
#include <ostream>

namespace tessera {

/// A device, a pipe, a name for an open descriptor such as /dev/fd/3, or the file behind standard output or error.
bool is_stream(const std::filesystem::path& path);

/// The absolute path without symbolic links, also if the file does not exist yet.
std::filesystem::path resolve_path(const std::filesystem::path& path);

/// Checks in advance that `write_file` could succeed.
/// \throws std::system_error
void check_writable(const std::filesystem::path& path);

/// For a file that is read, changed and written again: creates its directory, and calls `check_writable`.
/// \throws std::runtime_error
void prepare_to_replace(const std::filesystem::path& path);

/// Replaces a file by what `write` produces in the classic locale. On any failure the old file stays. Symbolic links
/// are followed and permissions are kept. A stream is written at its current offset. The calling thread blocks
/// asynchronous signals while a temporary file has a name, so that none leaves that file behind.
/// \throws std::system_error
void write_file(const std::filesystem::path& path, const std::function<void(std::ostream&)>& write);

}  // namespace tessera
