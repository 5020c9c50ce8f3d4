#include "tiles/write_lock.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <thread>

#include "tiles/atomic_file.hpp"

namespace tessera {
namespace {

[[noreturn]] void throw_lock_error(const std::filesystem::path& path) {
  throw std::system_error(errno, std::generic_category(), "cannot lock " + path.string());
}

bool is_linked_at(int descriptor, const std::filesystem::path& path) {
  struct stat opened{};
  struct stat named{};
  return fstat(descriptor, &opened) == 0 && stat(path.c_str(), &named) == 0 && opened.st_dev == named.st_dev &&
         opened.st_ino == named.st_ino;
}

}  // namespace

WriteLock::WriteLock(const std::filesystem::path& file, std::chrono::milliseconds timeout)
    : path_(resolve_path(file) += ".lock") {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  while (true) {
    deferred_signals_.emplace();
    owns_lock_ = uses_directory_ ? try_lock_directory() : try_lock_file();
    if (owns_lock_) return;
    deferred_signals_.reset();
    if (std::chrono::steady_clock::now() >= deadline) return;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

WriteLock::~WriteLock() {
  if (!owns_lock_) return;
  if (uses_directory_) {
    rmdir(path_.c_str());
    return;
  }
  if (lseek(descriptor_, 0, SEEK_END) == 0) unlink(path_.c_str());  // a file with contents is not a lock file
  flock(descriptor_, LOCK_UN);                                      // a forked child may share the descriptor
  close(descriptor_);
}

bool WriteLock::try_lock_file() {
  int descriptor = open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (descriptor < 0 && errno == EACCES) {  // another user's lock file
    descriptor = open(path_.c_str(), O_RDONLY | O_CLOEXEC);
    if (descriptor < 0 && errno == ENOENT && access(path_.parent_path().c_str(), W_OK) == 0) return false;
  }
  if (descriptor < 0) throw_lock_error(path_);
  const int error = flock(descriptor, LOCK_EX | LOCK_NB) == 0 ? 0 : errno;
  // The previous owner may have removed the file since it was opened.
  if (error == 0 && is_linked_at(descriptor, path_)) {
    descriptor_ = descriptor;
    return true;
  }
  uses_directory_ = error == ENOLCK || error == ENOSYS || error == EOPNOTSUPP;
  if (uses_directory_ && lseek(descriptor, 0, SEEK_END) == 0) unlink(path_.c_str());
  close(descriptor);
  if (!uses_directory_) return false;
  path_ += "dir";
  return try_lock_directory();
}

bool WriteLock::try_lock_directory() {
  if (mkdir(path_.c_str(), 0777) == 0) return true;
  if (errno != EEXIST) throw_lock_error(path_);
  return false;
}

}  // namespace tessera
