#include "tiles/matrix_market/reader.hpp"

#include <algorithm>
#include <array>
#include <initializer_list>
#include <limits>
#include <locale>
#include <map>
#include <utility>

namespace tessera::matrix_market {
namespace {

constexpr Index max_dimension = std::numeric_limits<int>::max();

std::string to_lower_case(std::string_view token) {
  std::string lower(token);
  for (char& c : lower) c = std::tolower(c, std::locale::classic());
  return lower;
}

/// The index of the banner's next token among `names`.
int read_choice(Scanner& scanner, const char* field_name, std::initializer_list<std::string_view> names) {
  const std::string_view token = scanner.next_token();
  const auto* const found = std::ranges::find(names, to_lower_case(token));
  if (found != names.end()) return static_cast<int>(found - names.begin());
  std::string list;
  for (const std::string_view name : names) list.append(list.empty() ? "" : " or ").append(name);
  scanner.fail("the banner's {} must be {}, but is {}", field_name, list,
               token.empty() ? "missing" : quote_token(token));
}

/// An array's column starts at this row.
Index get_first_stored_row(Symmetry symmetry, Index col) {
  if (symmetry == Symmetry::general) return 0;
  return symmetry == Symmetry::skew ? col + 1 : col;
}

/// The entry that `symmetry` implies at the transposed position.
template <Scalar T>
T get_mirrored_value(T value, Symmetry symmetry) {
  if (symmetry == Symmetry::skew) return T(0) - value;
  return symmetry == Symmetry::hermitian ? conjugate(value) : value;
}

/// Each entry off the diagonal was read into one of its two positions, and the other is still zero.
template <Scalar T>
void fill_mirrored_entries(const MatrixView<T>& a, Symmetry symmetry) {
  constexpr Index band = 16;  // columns at a time, so that the upper triangle is traversed in whole cache lines
  for (Index first = 0; first < a.cols; first += band) {
    for (Index row = first + 1; row < a.rows; ++row) {
      for (Index col = first; col < std::min(row, first + band); ++col) {
        if (a(col, row) != T(0)) {
          a(row, col) = get_mirrored_value(a(col, row), symmetry);
        } else if (a(row, col) != T(0)) {
          a(col, row) = get_mirrored_value(a(row, col), symmetry);
        }
      }
    }
  }
}

}  // namespace

Reader::Reader(const std::filesystem::path& path) : scanner_(path) {
  read_banner();
  read_sizes();
}

void Reader::read_banner() {
  if (!scanner_.next_line()) scanner_.fail("the file is empty");
  const std::string_view first_token = scanner_.next_token();
  const std::string banner = to_lower_case(first_token);
  if (banner != "%%matrixmarket" && banner != "%matrixmarket") {  // printf makes the second of the first
    scanner_.fail(
        "expected a banner such as \"%%MatrixMarket matrix array real general\", but found {}. The file must be ASCII "
        "or UTF-8 text, not UTF-16 or an archive. It may be compressed with gzip, or with bzip2 if named *.bz2",
        quote_token(first_token));
  }
  is_vector_ = read_choice(scanner_, "object", {"matrix", "vector"}) == 1;
  header_.format = static_cast<Format>(read_choice(scanner_, "format", {"array", "coordinate"}));
  constexpr std::array fields{Field::real, Field::integer, Field::complex, Field::pattern, Field::real, Field::integer};
  header_.field =
      fields[read_choice(scanner_, "field", {"real", "integer", "complex", "pattern", "double", "unsigned-integer"})];
  header_.symmetry =
      static_cast<Symmetry>(read_choice(scanner_, "symmetry", {"general", "symmetric", "skew-symmetric", "hermitian"}));
  if (header_.field == Field::pattern && header_.format == Format::array)
    scanner_.fail("a pattern has no values, so its format must be coordinate");
}

void Reader::read_sizes() {
  if (!scanner_.next_data_line()) scanner_.fail("the file ends before the line that gives the size");
  const Index rows = header_.rows = scanner_.read_unsigned("the row count");
  const Index cols = header_.cols = is_vector_ ? 1 : scanner_.read_unsigned("the column count");
  if (rows > max_dimension || cols > max_dimension)
    scanner_.fail("the size is {} x {}, but a dimension can be at most {}", rows, cols, max_dimension);
  if (header_.symmetry != Symmetry::general && rows != cols)
    scanner_.fail("a matrix with a symmetry must be square, but the size is {} x {}", rows, cols);
  if (header_.format == Format::coordinate) {
    header_.entries = scanner_.read_unsigned("the entry count");
    scanner_.expect_line_end(is_vector_ ? "a vector's length and entry count" : "the row, column and entry counts");
  } else {
    const Index height = rows - get_first_stored_row(header_.symmetry, 0);
    header_.entries = header_.symmetry == Symmetry::general ? rows * cols : height * (height + 1) / 2;
    scanner_.expect_line_end(is_vector_ ? "a vector's length" : "an array's row and column counts");
  }
}

void Reader::advance_to_entry(Index entries_read) {
  if (scanner_.next_data_line()) return;
  scanner_.fail("the file ends after {} of its {} entries", entries_read, header_.entries);
}

Index Reader::read_index(const char* field_name, Index size) {
  const Index index = scanner_.read_unsigned(field_name);
  if (index < 1 || index > size) scanner_.fail("{} is {}, but must be from 1 to {}", field_name, index, size);
  return index - 1;
}

template <Scalar T>
T Reader::read_value() {
  if (header_.field == Field::pattern) return 1;  // as in SciPy, a weight after the indices is ignored
  const bool complex = header_.field == Field::complex;
  T value = static_cast<RealOf<T>>(scanner_.read_real("the value"));
  if constexpr (is_complex<T>) {
    if (complex) value.imag(static_cast<RealOf<T>>(scanner_.read_real("the imaginary part")));
  }
  scanner_.expect_line_end(complex ? "one complex entry" : "one real entry");
  return value;
}

template <Scalar T, class Entries>
void Reader::read_entries(const Entries& entries) {
  const auto read_at = [&](Index row, Index col) {
    const T value = read_value<T>();
    if (row != col && header_.symmetry != Symmetry::general && header_.format == Format::coordinate && value != T(0) &&
        entries(col, row) != T(0))
      scanner_.fail("both ({0}, {1}) and ({1}, {0}) are given: store one triangle, or declare the symmetry as general",
                    row + 1, col + 1);
    T& entry = entries(row, col);
    entry = entry == T(0) ? value : entry + value;  // adding would lose the sign of a zero
    if (!std::isfinite(std::real(entry)) || !std::isfinite(std::imag(entry)))
      scanner_.fail("entry ({}, {}) is too large for this precision", row + 1, col + 1);
  };
  Index count = 0;
  if (header_.format == Format::coordinate) {
    while (count < header_.entries) {
      advance_to_entry(count++);
      const Index row = read_index("the row index", header_.rows);
      read_at(row, is_vector_ ? 0 : read_index("the column index", header_.cols));
    }
  }
  for (Index col = 0; count < header_.entries; ++col) {
    for (Index row = get_first_stored_row(header_.symmetry, col); row < header_.rows; ++row) {
      advance_to_entry(count++);
      read_at(row, col);
    }
  }
  if (scanner_.next_data_line())
    scanner_.fail("there are more than the {} entries that the size and symmetry imply", count);
}

template <Scalar T>
Matrix<T> Reader::read() {
  if (header_.field == Field::complex && !is_complex<T>) scanner_.fail("a complex matrix cannot be read as real");
  Matrix<T> a(header_.rows, header_.cols);
  read_entries<T>(a);
  if (header_.symmetry != Symmetry::general) fill_mirrored_entries(a, header_.symmetry);
  return a;
}

std::vector<SparseEntry> Reader::read_sparse() {
  using T = std::complex<double>;
  std::map<std::pair<Index, Index>, T> stored;
  read_entries<T>([&](Index row, Index col) -> T& { return stored[{row, col}]; });
  std::vector<SparseEntry> entries;
  for (const auto& [position, value] : stored) {
    if (value == T(0)) continue;
    entries.push_back({position.first, position.second, value});
    if (header_.symmetry != Symmetry::general && position.first != position.second)
      entries.push_back({position.second, position.first, get_mirrored_value(value, header_.symmetry)});
  }
  std::ranges::sort(entries, {}, [](const SparseEntry& entry) { return std::pair(entry.row, entry.col); });
  return entries;
}

#define TESSERA_INSTANTIATE(T) template Matrix<T> Reader::read<T>();
TESSERA_FOR_EACH_SCALAR(TESSERA_INSTANTIATE)

}  // namespace tessera::matrix_market
