#include "tiles/disk_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <system_error>
#include <vector>

#include "tiles/cancellation_guard.hpp"
#include "tiles/format.hpp"
#include "tiles/paths.hpp"

namespace tessera {
namespace {

/// Returns a descriptor, or -1 with `errno` set.
int open_unnamed_file(const std::filesystem::path& directory) {
  if (const int descriptor = open(directory.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600); descriptor >= 0)
    return descriptor;
  std::string name = join_paths(directory, "tessera-XXXXXX");  // NFS, among others, lacks O_TMPFILE
  const int descriptor = mkostemp(name.data(), O_CLOEXEC);
  if (descriptor >= 0) unlink(name.c_str());
  return descriptor;
}

[[noreturn]] void throw_file_error(int error, std::string_view subject, const std::filesystem::path& directory) {
  throw std::system_error(error, std::generic_category(),
                          format_text("tessera: {} in {}", subject, directory.native()));
}

/// Returns `errno`'s value, or 0.
int reserve_space(int descriptor, const std::filesystem::path& directory, Index bytes) {
  // Past the first limit the kernel sends a fatal signal, and past the second it fills the disk before it fails.
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && static_cast<rlim_t>(bytes) > limit.rlim_cur) return EFBIG;
  std::error_code unknown;
  if (static_cast<std::uintmax_t>(bytes) > std::filesystem::space(directory, unknown).available) return ENOSPC;
  int error = bytes == 0 ? 0 : EINTR;
  while (error == EINTR) error = posix_fallocate(descriptor, 0, bytes);
  return error;
}

/// Repeats `pread` or `pwrite` until all bytes are transferred. Returns `errno`'s value, or 0.
template <class SystemCall, class Byte>
int transfer_bytes(SystemCall system_call, int descriptor, Index offset, Byte* memory, Index bytes) {
  const CancellationGuard guard;
  for (Index done = 0; done < bytes;) {
    const ssize_t count = system_call(descriptor, memory + done, bytes - done, offset + done);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return count < 0 ? errno : EIO;
    done += count;
  }
  return 0;
}

}  // namespace

DiskFile::SharedFile::SharedFile(const std::filesystem::path& directory, Index bytes) : owner_pid(getpid()) {
  const CancellationGuard guard;
  descriptor = open_unnamed_file(directory);
  if (descriptor < 0) throw_file_error(errno, "cannot make a file", directory);
  if (const int error = reserve_space(descriptor, directory, bytes); error != 0) {
    close(descriptor);
    throw_file_error(error, format_text("cannot reserve {} bytes", bytes), directory);
  }
  void* const mapping = mmap(nullptr, sizeof *version, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) {
    close(descriptor);
    throw std::bad_alloc();
  }
  version = new (mapping) std::atomic<std::uint64_t>(0);
}

DiskFile::SharedFile::~SharedFile() {
  const CancellationGuard guard;
  munmap(version, sizeof *version);
  close(descriptor);
}

DiskFile::DiskFile(const std::filesystem::path& directory, Index bytes)
    : directory_(get_real_path(directory)),
      byte_count_(bytes),
      file_(std::make_unique<SharedFile>(directory_, bytes)) {}

void DiskFile::prepare_to_write() {
  check_status();
  if (file_->owner_pid != getpid()) copy_inherited_file();
  expected_version_ = ++*file_->version;
}

void DiskFile::copy_inherited_file() {
  constexpr Index chunk_bytes = Index{1} << 20;
  auto copy = std::make_unique<SharedFile>(directory_, byte_count_);
  std::vector<std::byte> chunk(std::min(chunk_bytes, byte_count_));
  for (Index offset = 0; offset < byte_count_; offset += chunk_bytes) {
    const Index bytes = std::min(chunk_bytes, byte_count_ - offset);
    int error = transfer_bytes(pread, file_->descriptor, offset, chunk.data(), bytes);
    if (error == 0) error = transfer_bytes(pwrite, copy->descriptor, offset, chunk.data(), bytes);
    if (error != 0) throw_file_error(error, "after fork, cannot copy a matrix's file", directory_);
  }
  check_status();  // the owner may have begun to write during the copy
  bytes_moved_ += 2 * byte_count_;
  file_ = std::move(copy);
}

void DiskFile::read(Index offset, void* to, Index bytes) noexcept {
  bytes_moved_ += bytes;
  if (const int error = transfer_bytes(pread, file_->descriptor, offset, static_cast<std::byte*>(to), bytes))
    error_ = error;
}

void DiskFile::write(Index offset, const void* from, Index bytes) noexcept {
  bytes_moved_ += bytes;
  if (const int error = transfer_bytes(pwrite, file_->descriptor, offset, static_cast<const std::byte*>(from), bytes))
    error_ = error;
}

void DiskFile::prefetch(Index offset, Index bytes) const noexcept {
  const CancellationGuard guard;
  posix_fadvise(file_->descriptor, offset, bytes, POSIX_FADV_WILLNEED);
}

void DiskFile::check_status() const {
  if (error_ != 0)
    throw_file_error(error_, "a matrix is invalid and its entries are lost after an I/O error", directory_);
  if (*file_->version != expected_version_) {
    throw std::system_error(ESTALE, std::generic_category(),
                            "tessera: the parent process has modified this disk::Matrix since fork");
  }
}

}  // namespace tessera
