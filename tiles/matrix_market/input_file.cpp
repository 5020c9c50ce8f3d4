#include "tiles/matrix_market/input_file.hpp"

#include <bzlib.h>
#include <fcntl.h>
#include <unistd.h>
#include <zlib.h>

#include <array>
#include <cerrno>
#include <new>
#include <system_error>

namespace tessera::matrix_market {
namespace {

/// zlib passes uncompressed data through.
class GzipFile : public InputFile {
 public:
  explicit GzipFile(int descriptor) : file_(gzdopen(descriptor, "rb")) {
    if (file_ != nullptr) return;
    close(descriptor);
    throw std::bad_alloc();
  }
  ~GzipFile() override { gzclose(file_); }

  std::size_t read_bytes(std::span<char> buffer) override {
    const std::size_t byte_count = gzfread(buffer.data(), 1, buffer.size(), file_);
    int status = Z_OK;
    gzerror(file_, &status);
    if (status == Z_ERRNO) throw std::system_error(errno, std::generic_category());
    if (status == Z_MEM_ERROR) throw std::bad_alloc();
    if (status != Z_OK) throw std::runtime_error("the gzip data is corrupt or truncated");
    return byte_count;
  }

 private:
  gzFile file_;
};

class Bzip2File : public InputFile {
 public:
  explicit Bzip2File(std::unique_ptr<InputFile> compressed) : compressed_(std::move(compressed)) {}
  ~Bzip2File() override { BZ2_bzDecompressEnd(&stream_); }

  std::size_t read_bytes(std::span<char> buffer) override {
    stream_.next_out = buffer.data();
    stream_.avail_out = buffer.size();
    while (stream_.avail_out > 0) {
      if (stream_.avail_in == 0) {
        stream_.next_in = input_.data();
        stream_.avail_in = compressed_->read_bytes(input_);
      }
      const bool is_at_end = stream_.avail_in == 0;
      // A parallel compressor concatenates several streams.
      if (stream_.state == nullptr && is_at_end) break;
      if (stream_.state == nullptr && BZ2_bzDecompressInit(&stream_, 0, 0) != BZ_OK) throw std::bad_alloc();
      const int status = BZ2_bzDecompress(&stream_);
      if (status == BZ_MEM_ERROR) throw std::bad_alloc();
      if (status == BZ_STREAM_END) {
        BZ2_bzDecompressEnd(&stream_);
      } else if (status != BZ_OK || (is_at_end && stream_.avail_out > 0)) {
        throw std::runtime_error("the bzip2 data is corrupt or truncated");
      }
    }
    return buffer.size() - stream_.avail_out;
  }

 private:
  std::unique_ptr<InputFile> compressed_;
  bz_stream stream_{};
  std::array<char, 1 << 16> input_{};
};

}  // namespace

std::unique_ptr<InputFile> open_input_file(const std::filesystem::path& path) {
  const auto make_error = [&](int error) {
    return std::system_error(error, std::generic_category(), "cannot read " + get_input_name(path));
  };
  if (std::error_code ignored; path != "-" && std::filesystem::is_directory(path, ignored)) throw make_error(EISDIR);
  const int descriptor =
      path == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) throw make_error(errno);
  auto file = std::make_unique<GzipFile>(descriptor);
  if (path.extension() == ".bz2") return std::make_unique<Bzip2File>(std::move(file));
  return file;
}

std::string get_input_name(const std::filesystem::path& path) { return path == "-" ? "standard input" : path.string(); }

}  // namespace tessera::matrix_market
