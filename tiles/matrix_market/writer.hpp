#pragma once

#include <array>
#include <charconv>
#include <filesystem>
#include <utility>

#include "tiles/atomic_file.hpp"
#include "tiles/scalar.hpp"

namespace tessera::matrix_market {

/// Writes a general array, with the fewest digits that round-trip exactly. A failure leaves the old file.
/// \throws std::system_error
template <Scalar T>
void write(const std::filesystem::path& path, const MatrixView<T>& a) {
  write_file(path, [&](std::ostream& file) {
    file << "%%MatrixMarket matrix array " << (is_complex<T> ? "complex" : "real") << " general\n"
         << a.rows << ' ' << a.cols << '\n';
    constexpr std::size_t max_number_length = 32;
    std::array<char, 1 << 14> text{};
    char* end = text.data();
    const auto flush = [&] { file.write(text.data(), std::exchange(end, text.data()) - text.data()); };
    const auto write_number = [&](double number, char separator) {
      if (end + max_number_length > &text.back()) flush();
      end = std::to_chars(end, &text.back(), number).ptr;
      *end++ = separator;
    };
    for (Index col = 0; col < a.cols && a.rows > 0; ++col) {
      for (Index row = 0; row < a.rows; ++row) {
        write_number(std::real(a(row, col)), is_complex<T> ? ' ' : '\n');
        if constexpr (is_complex<T>) write_number(a(row, col).imag(), '\n');
      }
    }
    flush();
  });
}

}  // namespace tessera::matrix_market
