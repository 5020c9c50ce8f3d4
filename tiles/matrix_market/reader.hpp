// Matrix Market files, read into dense matrices or lists of entries.
#pragma once

#include <filesystem>
#include <vector>

#include "tiles/matrix.hpp"
#include "tiles/matrix_market/scanner.hpp"

namespace tessera::matrix_market {

enum class Format { array, coordinate };
enum class Field { real, integer, complex, pattern };
enum class Symmetry { general, symmetric, skew, hermitian };

struct Header {
  Format format = Format::array;
  Field field = Field::real;
  Symmetry symmetry = Symmetry::general;
  Index rows = 0;
  Index cols = 0;
  /// The data lines that follow.
  Index entries = 0;
};

struct SparseEntry {
  Index row;
  Index col;
  std::complex<double> value;
};

/// Reads in two steps, so that the caller can choose a scalar and check the size before anything is allocated.
class Reader {
 public:
  /// Reads the header. The file may be compressed, and "-" is standard input.
  /// \throws FormatError, std::system_error
  explicit Reader(const std::filesystem::path& path);

  [[nodiscard]] const Header& header() const { return header_; }

  /// Reads the entries, once, and fills in those that the symmetry implies. Repeated coordinates add up.
  /// \throws FormatError, std::bad_alloc
  template <Scalar T>
  Matrix<T> read();

  /// The same, as the entries that are not zero, row after row. Its memory does not grow with the matrix's dimensions.
  std::vector<SparseEntry> read_sparse();

 private:
  void read_banner();
  void read_sizes();
  void advance_to_entry(Index entries_read);
  Index read_index(const char* field_name, Index size);
  template <Scalar T>
  T read_value();
  /// Into `entries(row, col)`, which gives a reference to what has been read there so far.
  template <Scalar T, class Entries>
  void read_entries(const Entries& entries);

  Scanner scanner_;
  Header header_;
  /// A `vector` object is one column, and its lines have no column index.
  bool is_vector_ = false;
};

}  // namespace tessera::matrix_market
