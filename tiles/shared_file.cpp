#include "tiles/shared_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <locale>
#include <sstream>
#include <string>
#include <system_error>

#include "tiles/atomic_file.hpp"
#include "tiles/format.hpp"
#include "tiles/write_lock.hpp"

namespace tessera {
namespace {

namespace fs = std::filesystem;

/// The comment on a line of TOML, from its '#'. Where a string spans lines, any '#' counts.
std::string_view find_comment(std::string_view line) {
  char open_quote = 0;
  for (std::size_t index = 0; index < line.size(); ++index) {
    const char character = line[index];
    if (open_quote == 0 && character == '#') return line.substr(index);
    if (open_quote == '"' && character == '\\') {
      ++index;
    } else if (character == open_quote) {
      open_quote = 0;
    } else if (open_quote == 0 && (character == '"' || character == '\'')) {
      open_quote = character;
    }
  }
  return open_quote != 0 && line.contains('#') ? line.substr(line.find('#')) : "";
}

bool drops_comment(const fs::path& old_path, std::string_view new_contents) {
  std::ifstream old_file(old_path, std::ios::binary);
  for (std::string line; std::getline(old_file, line);) {
    const std::string_view comment = find_comment(line);
    if (!comment.empty() && !new_contents.contains(std::string(comment) + '\n')) return true;
  }
  return false;
}

/// Creates the first of PATH, PATH.2, PATH.3 and so on that does not exist, with the permissions of `original`.
fs::path write_numbered_file(const fs::path& original, const char* suffix,
                             const std::function<void(std::ostream&)>& write) {
  const DeferredSignals deferred_signals;
  const auto mode = static_cast<mode_t>(fs::status(original).permissions()) & 0666;
  for (int number = 1;; ++number) {
    fs::path path = original.string() + suffix + (number == 1 ? "" : format_text(".{}", number));
    const int descriptor = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (descriptor < 0 && errno == EEXIST) continue;
    if (descriptor < 0) throw std::system_error(errno, std::generic_category(), "cannot write " + path.string());
    close(descriptor);
    try {
      write_file(path, write);
    } catch (...) {
      unlink(path.c_str());
      throw;
    }
    return path;
  }
}

}  // namespace

std::optional<fs::path> update_shared_file(const fs::path& path, const std::function<void(std::ostream&)>& merge,
                                           std::chrono::milliseconds lock_timeout) {
  const WriteLock lock(path, lock_timeout);
  std::ostringstream contents;
  contents.imbue(std::locale::classic());
  contents.exceptions(std::ios::badbit);  // a failed allocation must not truncate the file
  merge(contents);
  const auto write_contents = [&](std::ostream& file) { file << contents.view(); };
  if (!lock.owns_lock()) {
    throw std::runtime_error(format_text(
        "timeout waiting for the lock {}, which another process holds: {} is unchanged, and the results are in {}",
        lock.path().native(), path.native(), write_numbered_file(path, ".unmerged", write_contents).native()));
  }
  std::optional<fs::path> backup_path;
  if (drops_comment(path, contents.view())) {
    backup_path = write_numbered_file(
        path, ".bak", [&](std::ostream& file) { file << std::ifstream(path, std::ios::binary).rdbuf(); });
  }
  write_file(path, write_contents);
  return backup_path;
}

}  // namespace tessera
