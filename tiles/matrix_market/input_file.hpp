// The bytes of a file that may be compressed.
#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>

namespace tessera::matrix_market {

class InputFile {
 public:
  InputFile() = default;
  virtual ~InputFile() = default;
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;

  /// Returns the byte count, which is less than the buffer's size only at the end of the file.
  /// \throws std::runtime_error with the cause alone
  virtual std::size_t read_bytes(std::span<char> buffer) = 0;
};

/// Decompresses gzip under any name, and bzip2 if the name ends in ".bz2". The path "-" is standard input.
/// \throws std::system_error
std::unique_ptr<InputFile> open_input_file(const std::filesystem::path& path);

/// The name for messages.
std::string get_input_name(const std::filesystem::path& path);

}  // namespace tessera::matrix_market
