#include "tiles/atomic_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <ext/stdio_filebuf.h>
#include <locale>
#include <optional>
#include <random>
#include <string>
#include <system_error>

#include "tiles/deferred_signals.hpp"
#include "tiles/format.hpp"

namespace tessera {
namespace {

namespace fs = std::filesystem;
using Writer = std::function<void(std::ostream&)>;

[[noreturn]] void throw_write_error(const fs::path& path, int error = errno) {
  throw std::system_error(error, std::generic_category(), "cannot write " + path.string());
}

/// This process's descriptor that `path` names, or that is its standard output or error.
std::optional<int> find_descriptor(const fs::path& path) {
  constexpr int max_symlink_count = 40;
  std::error_code ignored;
  fs::path link = fs::absolute(path, ignored);
  for (int count = 0; count < max_symlink_count && fs::is_symlink(link, ignored); ++count) {
    if (fs::equivalent(link.parent_path(), "/proc/self/fd", ignored)) return std::stoi(link.filename());
    link = link.parent_path() / fs::read_symlink(link, ignored);
  }
  struct stat file{};
  if (stat(path.c_str(), &file) != 0) return std::nullopt;
  for (const int descriptor : {STDOUT_FILENO, STDERR_FILENO}) {
    if (struct stat stream{};
        fstat(descriptor, &stream) == 0 && stream.st_dev == file.st_dev && stream.st_ino == file.st_ino)
      return descriptor;
  }
  return std::nullopt;
}

/// Owns a descriptor. `path` is the name that errors give.
class OutputFile {
 public:
  OutputFile(int descriptor, const fs::path& path) : path_(path), buffer_(descriptor, std::ios::out) {
    if (!buffer_.is_open()) throw_write_error(path);
  }

  void write_contents(const Writer& write) {
    std::ostream stream(&buffer_);
    stream.imbue(std::locale::classic());
    errno = EIO;
    write(stream);
    if (!stream.flush()) throw_write_error(path_);
  }

  /// Writes a file that is to replace `destination`, and forces it to disk.
  void write_replacement(const fs::path& destination, const Writer& write) {
    // Some file systems have no permissions to set.
    if (struct stat old_file{}; stat(destination.c_str(), &old_file) == 0)
      fchmod(buffer_.fd(), old_file.st_mode & 07777);
    write_contents(write);
    if (fsync(buffer_.fd()) != 0) throw_write_error(path_);
  }

  /// Gives a name to a file that was opened with O_TMPFILE.
  [[nodiscard]] bool create_link(const fs::path& name) {
    const std::string source = format_text("/proc/self/fd/{}", buffer_.fd());
    return linkat(AT_FDCWD, source.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0;
  }

 private:
  fs::path path_;
  __gnu_cxx::stdio_filebuf<char> buffer_;
};

/// An unused name in a directory. A file of that name is removed at the end of the scope, before any signal arrives.
class TemporaryPath {
 public:
  explicit TemporaryPath(const fs::path& directory) {
    std::random_device random;
    path_ = directory / format_text(".tessera-{}-{}", random(), random());
  }
  ~TemporaryPath() { unlink(path_.c_str()); }
  TemporaryPath(const TemporaryPath&) = delete;
  TemporaryPath& operator=(const TemporaryPath&) = delete;

  [[nodiscard]] const fs::path& path() const { return path_; }

 private:
  DeferredSignals deferred_signals_;
  fs::path path_;
};

void write_stream(const fs::path& path, const Writer& write) {
  // Opening /dev/stdout again would give a second offset, and the two writers would overwrite each other.
  const std::optional<int> descriptor = find_descriptor(path);
  if (descriptor) std::fflush(stdout);
  OutputFile(descriptor ? fcntl(*descriptor, F_DUPFD_CLOEXEC, 0) : open(path.c_str(), O_WRONLY | O_NOCTTY | O_CLOEXEC),
             path)
      .write_contents(write);
}

void replace_file(const fs::path& path, const Writer& write) {
  const fs::path destination = resolve_path(path);
  const fs::path directory = destination.parent_path();
  // An unnamed file is removed even on SIGKILL. Linking it needs /proc, and NFS has no such files.
  const int unnamed =
      access("/proc/self/fd", X_OK) == 0 ? open(directory.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666) : -1;
  if (unnamed >= 0) {
    OutputFile file(unnamed, path);
    file.write_replacement(destination, write);
    if (file.create_link(destination)) return;
    const TemporaryPath temporary(directory);
    if (!file.create_link(temporary.path()) || rename(temporary.path().c_str(), destination.c_str()) != 0)
      throw_write_error(path);
    return;
  }
  const TemporaryPath temporary(directory);
  OutputFile(open(temporary.path().c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666), path)
      .write_replacement(destination, write);
  if (rename(temporary.path().c_str(), destination.c_str()) != 0) throw_write_error(path);
}

}  // namespace

bool is_stream(const fs::path& path) {
  std::error_code ignored;
  return fs::is_other(path, ignored) || find_descriptor(path);
}

fs::path resolve_path(const fs::path& path) {
  fs::path destination = fs::weakly_canonical(fs::absolute(path));
  while (fs::is_symlink(destination)) {
    destination = fs::weakly_canonical(destination.parent_path() / fs::read_symlink(destination));
  }
  return destination;
}

void check_writable(const fs::path& path) {
  if (path.empty()) throw_write_error("a file with an empty name", EINVAL);
  if (const std::optional<int> descriptor = find_descriptor(path)) {
    if ((fcntl(*descriptor, F_GETFL) & O_ACCMODE) == O_RDONLY) throw_write_error(path, EBADF);
    return;
  }
  if (access(path.c_str(), W_OK) != 0 && errno != ENOENT) throw_write_error(path);
  if (fs::is_directory(path)) throw_write_error(path, EISDIR);
  if (!is_stream(path) && access(resolve_path(path).parent_path().c_str(), W_OK) != 0) throw_write_error(path);
}

void prepare_to_replace(const fs::path& path) {
  if (is_stream(path)) throw std::runtime_error(path.string() + " is a stream, which cannot be read and replaced");
  std::error_code error;
  fs::create_directories(fs::absolute(path).parent_path(), error);
  if (error) throw_write_error(path, error.value());
  check_writable(path);
}

void write_file(const fs::path& path, const Writer& write) {
  check_writable(path);
  is_stream(path) ? write_stream(path, write) : replace_file(path, write);
}

}  // namespace tessera
