#include <bzlib.h>

#include <bit>
#include <locale>

#include "tests/support/catch.hpp"
#include "tests/support/guarded_matrix.hpp"
#include "tests/support/process.hpp"
#include "tiles/matrix_market/reader.hpp"
#include "tiles/matrix_market/writer.hpp"
#include "tiles/random_matrix.hpp"

namespace tessera::test {
namespace {

using Complex = std::complex<double>;
using Entries = std::vector<Complex>;

/// Column after column.
Entries read_file_entries(const std::string& text) {
  const TemporaryDirectory directory;
  const auto a = matrix_market::Reader(directory.write("a.mtx", text)).read<Complex>();
  Entries sparse(a.rows * a.cols);
  for (const auto& [row, col, value] : matrix_market::Reader(directory.path("a.mtx")).read_sparse())
    sparse[row + col * a.rows] += value;
  CHECK(std::equal(sparse.begin(), sparse.end(), a.data));
  return {a.data, a.data + a.rows * a.cols};
}

Entries read_entries(const std::string& after_banner) {
  return read_file_entries("%%MatrixMarket matrix " + after_banner);
}

std::string compress_text(const std::string& compressor, std::string text) {
  if (compressor == "gzip") return run_command({"gzip", "-c1", TemporaryDirectory().write("text", text)}).out;
  std::string compressed(text.size() + 1000, 0);
  auto size = static_cast<unsigned>(compressed.size());
  REQUIRE(BZ2_bzBuffToBuffCompress(compressed.data(), &size, text.data(), text.size(), 1, 0, 0) == BZ_OK);
  return compressed.substr(0, size);
}

TEST_CASE("Every kind of Matrix Market file is expanded") {
  CHECK(read_entries("array real general\n2 3\n1\n2\n3\n4\n5\n6\n") == Entries{1, 2, 3, 4, 5, 6});
  CHECK(read_entries("array integer symmetric\n2 2\n1\n2\n3\n") == Entries{1, 2, 2, 3});
  CHECK(read_entries("array real skew-symmetric\n3 3\n1\n2\n3\n") == Entries{0, 1, 2, -1, 0, 3, -2, -3, 0});
  CHECK(read_entries("array complex hermitian\n2 2\n1 0\n2 3\n4 0\n") == Entries{1, {2, 3}, {2, -3}, 4});
  CHECK(read_entries("array complex symmetric\n2 2\n1 1\n2 3\n4 0\n") == Entries{{1, 1}, {2, 3}, {2, 3}, 4});
  CHECK(read_entries("array real general\n0 5\n").empty());
  CHECK(read_entries("coordinate real general\n2 2 3\n1 2 5\n2 1 1\n1 2 0.5\n") == Entries{0, 1, 5.5, 0});
  CHECK(read_entries("coordinate pattern symmetric\n2 2 3\n2 1\n2 2\n2 2\n") == Entries{0, 1, 1, 2});
  CHECK(read_entries("coordinate complex skew-symmetric\n2 2 1\n2 1 1 2\n") == Entries{0, {1, 2}, {-1, -2}, 0});
  CHECK(read_entries("coordinate complex hermitian\n2 2 1\n1 2 1 2\n") == Entries{0, {1, -2}, {1, 2}, 0});
}

TEST_CASE("Files give the matrix that SciPy reads from them") {
  CHECK(read_entries("array double general\n1 1\n2.5\n") == Entries{2.5});
  CHECK(read_entries("array unsigned-integer general\n1 1\n18446744073709551615\n") == Entries{0x1p64});
  CHECK(read_entries("array real general more words\n3 1\n1e-999\n-1D-99999\n4.94e-324 # note\n") ==
        Entries{0, 0, 0x1p-1074});
  CHECK(read_entries("array complex hermitian\n2 2\n1 3e-17\n0 -2\n4 1\n") ==
        Entries{{1, 3e-17}, {0, -2}, {0, 2}, {4, 1}});
  CHECK(read_entries("coordinate real skew-symmetric\n2 2 2\n1 1 5\n2 1 3\n") == Entries{5, 3, -3, 0});
  CHECK(read_entries("coordinate pattern skew-symmetric\n2 2 1\n2 1 7\n") == Entries{0, 1, -1, 0});
  CHECK(read_entries("array real general\n%one\rcomment\n1 1\n2\n") == Entries{2});
  CHECK(read_entries("array real general\n%" + std::string(3 << 20, 'x') + "\n1 1\n2\n") == Entries{2});
}

TEST_CASE("A vector object is one column") {
  CHECK(read_file_entries("%%MatrixMarket vector array complex general\n2\n1 2\n3 4\n") == Entries{{1, 2}, {3, 4}});
  CHECK(read_file_entries("%%MatrixMarket vector coordinate real general\n3 1\n2 5\n") == Entries{0, 5, 0});
}

TEST_CASE("Compressed files are read across streams and blocks, and corruption is an error") {
  const auto [compressor, name] =
      GENERATE(table<std::string, std::string>({{"gzip", "a.mtx.gz"}, {"gzip", "a.mtx"}, {"bzip2", "a.mtx.bz2"}}));
  const TemporaryDirectory directory;
  const auto a = make_random_matrix<double>(60'000, 1, 1);
  matrix_market::write(directory.path("plain"), a);
  const std::string text = directory.read("plain");
  const std::string compressed =
      compress_text(compressor, text.substr(0, 99)) + compress_text(compressor, text.substr(99));
  const auto read_matrix = [&](const std::string& bytes) {
    return matrix_market::Reader(directory.write(name, bytes)).read<double>();
  };
  CHECK(are_bitwise_identical<double>(read_matrix(compressed), a, Part::all));

  std::string corrupt = compressed;
  corrupt[corrupt.size() - 3] ^= 1;
  for (const std::string& bytes : {corrupt, compressed.substr(0, compressed.size() - 2), compressed.substr(0, 20)})
    CHECK_CONTAINS(get_error<matrix_market::FormatError>([&] { read_matrix(bytes); }),
                   compressor + " data is corrupt or truncated");
}

TEST_CASE("Line endings and letter case and spacing and exponent notation do not change the matrix") {
  const std::string text = GENERATE(
      "%%MatrixMarket matrix coordinate real general\n2 2 2\n1 1 1500\n2 2 -0.25",
      "%%MATRIXMARKET Matrix COORDINATE Real General\r\n% note\r\n\r\n2 2 2\r\n1 1 1500\r\n\r\n2 2 -0.25\r\n\r\n",
      "\xEF\xBB\xBF%%MatrixMarket matrix coordinate real general\r2 2 2\r1 1 1500\r2 2 -0.25\r",
      "\n %MatrixMarket\tmatrix  coordinate real general \n 2\t2  2\n+1 01 +1500. % note\n% note\n2 2 -.25 \n% end\n",
      "%%MatrixMarket matrix coordinate real general\n2 2 2\n1 1 1.5D+03\n2 2 -25d-2\n",
      "%%MatrixMarket matrix coordinate real general\n2 2 2\n1 1 +0.15+004\n2 2 -2.5E-001\n");
  CHECK(read_file_entries(text) == Entries{1500, 0, 0, -0.25});
}

TEST_CASE("A malformed file names its line and the cause") {
  const auto message = [](const std::string& text) {
    return get_error<matrix_market::FormatError>([&] { read_entries(text); });
  };
  CHECK_CONTAINS(get_error<matrix_market::FormatError>([] { read_file_entries(""); }),
                 "a.mtx, line 1: the file is empty");
  CHECK_CONTAINS(get_error<matrix_market::FormatError>([] { read_file_entries("\xff\xfe%"); }), "not UTF-16");
  const auto [text, cause] = GENERATE(table<const char*, const char*>({
      {"array real\n1 1\n1\n", "line 1: the banner's symmetry must be general or"},
      {"dense real general\n", "line 1: the banner's format must be array or coordinate, but is \"dense\""},
      {"array pattern general\n", "line 1: a pattern has no values"},
      {"array real general\n% note\n", "line 2: the file ends before the line that gives the size"},
      {"array real general\n2 -2\n", "line 2: the column count must be a non-negative integer"},
      {"array real general\n2 2 4\n", "line 2: expected only an array's row and column counts"},
      {"array real general\n3000000000 1\n", "a dimension can be at most 2147483647"},
      {"array real symmetric\n2 3\n", "line 2: a matrix with a symmetry must be square"},
      {"array real general\r\n\r\n2 1\r\n1\r\n", "line 4: the file ends after 1 of its 2 entries"},
      {"array real general\n1 1\n1\n2\n", "line 4: there are more than the 1 entries"},
      {"array real general\n1 1\n1 2\n", "line 3: expected only one real entry, but found \"2\""},
      {"array real general\n1 1\n1,5\n",
       "line 3: the value must be a finite number, but is \"1,5\" (use a decimal point"},
      {"array real general\n1 1\n1-2\n", "line 3: the value must be a finite number"},
      {"array real general\n1 1\nnan\n", "line 3: the value must be a finite number"},
      {"array real general\n1 1\n1e999\n", "line 3: \"1e999\" is outside the range"},
      {"array real general\n1 1\n\x1b[2J\n", "\"?[2J\", which has characters that are not plain ASCII"},
      {"array complex general\n1 1\n1\n", "line 3: the line ends before the imaginary part"},
      {"coordinate real general\n2 2 1\n0 1 5\n", "line 3: the row index is 0, but must be from 1 to 2"},
      {"coordinate real general\n2 2 1\n1 3 5\n", "line 3: the column index is 3"},
      {"coordinate real general\n1 1 2\n1 1 1e308\n1 1 1e308\n", "line 4: entry (1, 1) is too large"},
      {"coordinate real symmetric\n2 2 2\n2 1 5\n1 2 5\n", "line 4: both (1, 2) and (2, 1) are given"},
  }));
  CHECK_CONTAINS(message(text), cause);
}

TEST_CASE("Lines are counted across the reader's blocks and limited to one") {
  std::string text = "array real general\r\n700000 1\r\n";
  for (int row = 1; row < 700'000; ++row) text += "1\r\n";
  const std::string shift(GENERATE(0, 1, 2), ' ');
  CHECK_CONTAINS(get_error<matrix_market::FormatError>([&] { read_entries(shift + text + "x"); }),
                 "line 700002: the value");
  CHECK_CONTAINS(get_error<matrix_market::FormatError>([&] { read_entries(text + std::string(2 << 20, '1')); }),
                 "longer than 1 MiB");
}

TEST_CASE("A corrupted file is read or rejected and never crashes") {
  const std::string clean =
      "%%MatrixMarket matrix coordinate complex hermitian\n3 3 3\n1 1 2 0\n3 1 1.5D0 -2\n3 3 4e1 0\n";
  constexpr std::string_view characters = "0123456789+-.eD %\r\n\t\xff";
  std::mt19937_64 random(1);
  int rejected_count = 0;
  for (int round = 0; round < 300; ++round) {
    std::string text = clean;
    text.replace(random() % text.size(), random() % 3, random() % 3, characters[random() % characters.size()]);
    rejected_count +=
        contains(get_error<matrix_market::FormatError>([&] { read_file_entries(text); }), ", line ") ? 1 : 0;
  }
  CHECK(rejected_count > 100);
  CHECK(rejected_count < 300);
}

SCALAR_TEST_CASE("A written matrix reads back bitwise identical in any locale") {
  struct DecimalComma : std::numpunct<char> {
    [[nodiscard]] char do_decimal_point() const override { return ','; }
    [[nodiscard]] std::string do_grouping() const override { return "\3"; }
  };
  using Real = RealOf<TestType>;
  using Limits = std::numeric_limits<Real>;
  const auto a = make_random_matrix<TestType>(1200, 2, 1);
  std::mt19937_64 random(1);
  for (Index row = 0; row < a.rows; ++row) {
    a(row, 1) *=
        std::ldexp(Real(1), Limits::max_exponent - 1 - static_cast<int>(random() % (2 * Limits::max_exponent + 20)));
  }
  std::copy_n(std::array{-Real(0), Limits::denorm_min(), -Limits::min(), Limits::max()}.data(), 4, a.data);

  const TemporaryDirectory directory;
  const std::locale previous = std::locale::global(std::locale(std::locale::classic(), new DecimalComma));
  matrix_market::write(directory.path("a.mtx"), a);
  const auto read = matrix_market::Reader(directory.path("a.mtx")).read<TestType>();
  std::locale::global(previous);
  CHECK(are_bitwise_identical<TestType>(read, a, Part::all));
}

}  // namespace
}  // namespace tessera::test
