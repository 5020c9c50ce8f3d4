// The programs, run as a user runs them.
#include <sstream>

#include "bench/sizes.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/process.hpp"
#include "tiles/cpu/instruction_set.hpp"
#include "tiles/matrix_market/reader.hpp"

namespace tessera::test {
namespace {

using Complex = std::complex<double>;

std::string make_array_file(const std::string& rest) { return "%%MatrixMarket matrix array " + rest; }

std::vector<Complex> read_entries(const std::string& path) {
  const auto x = matrix_market::Reader(path).read<Complex>();
  return {x.data, x.data + x.rows * x.cols};
}

TEST_CASE("solve picks its method and solves for ones") {
  const auto [matrix, method] = GENERATE(table<const char*, const char*>({
      {"real symmetric\n2 2\n4\n2\n5\n", "Cholesky"},
      {"complex general\n2 2\n4 0\n0 2\n0 -2\n5 0\n", "Cholesky"},
      {"real symmetric\n2 2\n1\n2\n1\n", "LU (A is not positive definite)"},
      {"complex symmetric\n2 2\n4 0\n0 2\n3 0\n", "LU\n"},
      {"real general\n2 2\n4\n2\n1\n3\n", "LU\n"},
  }));
  const TemporaryDirectory directory;
  const ProcessResult result =
      run_command({TESSERA_SOLVE, directory.write("a", make_array_file(matrix)), "-o", directory.path("x")});
  REQUIRE(result.status == 0);
  CHECK(result.err == "");
  for (const char* const item : {method, "plan", "time", "backward error", "condition"})
    CHECK_CONTAINS(result.out, item);
  CHECK(read_entries(directory.path("x")) == std::vector<Complex>{1, 1});
}

TEST_CASE("solve takes several complex right-hand sides for a real matrix") {
  const TemporaryDirectory directory;
  const std::string a = directory.write("a", make_array_file("integer general\n2 2\n0\n2\n4\n0\n"));
  const std::string b = directory.write("b", make_array_file("complex general\n2 2\n4 8\n2 0\n0 0\n0 1\n"));
  REQUIRE(run_command({TESSERA_SOLVE, a, b, "-o", directory.path("x"), "--backend", "tiled", "--nb", "1"}).status == 0);
  CHECK(read_entries(directory.path("x")) == std::vector<Complex>{1, {1, 2}, {0, 0.5}, 0});
}

TEST_CASE("solve fits a rectangular matrix by least squares, and reports its rank") {
  const TemporaryDirectory directory;
  const std::string a = directory.write("a", make_array_file("real general\n3 2\n1\n1\n1\n1\n1\n1\n"));
  const std::string b = directory.write("b", make_array_file("real general\n3 1\n1\n2\n9\n"));
  const ProcessResult result = run_command({TESSERA_SOLVE, a, b, "-o", directory.path("x")});
  REQUIRE(result.status == 0);
  CHECK_CONTAINS(result.out, "1 of 2, deficient");
  CHECK_CONTAINS(result.out, "6.16e+00");
  const std::vector<Complex> x = read_entries(directory.path("x"));
  CHECK(std::abs(x.at(0) - 2.0) + std::abs(x.at(1) - 2.0) < 1e-14);
}

TEST_CASE("solve reads a band whose dense matrix would not fit in memory") {
  constexpr Index n = 300000;
  std::ostringstream text;
  text << "%%MatrixMarket matrix coordinate real symmetric\n" << n << ' ' << n << ' ' << 2 * n - 1 << "\n1 1 4\n";
  for (Index row = 2; row <= n; ++row) text << row << ' ' << row << " 4\n" << row << ' ' << row - 1 << " -1\n";
  const TemporaryDirectory directory;
  const ProcessResult result =
      run_command({TESSERA_SOLVE, directory.write("a", text.str()), "-o", directory.path("x")});
  REQUIRE(result.status == 0);
  CHECK_CONTAINS(result.out, "Cholesky of a band");
  const auto is_one = [](Complex entry) { return std::abs(entry - 1.0) < 1e-14; };
  CHECK(std::ranges::count_if(read_entries(directory.path("x")), is_one) == n);
}

TEST_CASE("solve adds X to its report if both go to one file") {
  const TemporaryDirectory directory;
  const ProcessResult result = run_command(
      {TESSERA_SOLVE, directory.write("a", make_array_file("real general\n1 1\n1e308\n")), "-o", "/dev/stdout"});
  CHECK_CONTAINS(result.out, "backward error");
  CHECK(result.out.ends_with(make_array_file("real general\n1 1\n1\n")));
}

TEST_CASE("solve exits with 3 for a matrix that is singular to working precision, and writes X only on request") {
  const TemporaryDirectory directory;
  const std::string a = directory.write("a", make_array_file("real general\n2 2\n1\n1\n1\n1.0000000000000002\n"));
  const ProcessResult result = run_command({TESSERA_SOLVE, a, "-o", directory.write("x", "previous")});
  CHECK(result.status == 3);
  CHECK_CONTAINS(result.out, "rcond");
  CHECK_CONTAINS(result.err, "singular to working precision");
  CHECK(directory.read("x") == "previous");
  CHECK(run_command({TESSERA_SOLVE, a}).status == 3);
  CHECK(run_command({TESSERA_SOLVE, a, "-o", directory.path("x"), "--write-inaccurate"}).status == 3);
  CHECK(read_entries(directory.path("x")).size() == 2);
}

TEST_CASE("solve reports the cause of a failure and leaves X unchanged") {
  const TemporaryDirectory directory;
  const std::string x = directory.write("x", make_array_file("real general\n1 1\n7\n"));
  const auto message = [&](std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(), {TESSERA_SOLVE, "-o", x});
    const ProcessResult result = run_command(arguments);
    CHECK(result.status == 1);
    CHECK(read_entries(x) == std::vector<Complex>{7});
    return result.err;
  };
  const auto file = [&](const char* text) {
    return directory.write("a", std::string("%%MatrixMarket matrix ") + text);
  };
  CHECK_CONTAINS(message({file("array real general\n2 2\n1\n2\n2\n4\n")}), "is singular: column 2");
  CHECK_CONTAINS(message({file("array real symmetric\n2 2\n2\n2\n2\n")}), "is singular: column 2");
  CHECK_CONTAINS(message({file("coordinate real general\n2000000000 2000000000 1\n1 1 1\n")}),
                 "does not fit in memory");
  CHECK_CONTAINS(message({file("array real general\n2 0\n")}), "A must not be empty");
  const std::string b = directory.write("b", make_array_file("real general\n1 1\n1\n"));
  CHECK_CONTAINS(message({file("array real general\n2 2\n1\n2\n2\n5\n"), b}), "B must have A's 2 rows");
  CHECK_CONTAINS(message({file("array real general\n1 1\none\n")}), "line 3");
  CHECK_CONTAINS(message({file("array real general\n2 2\n1e308\n1e308\n1e308\n-1e308\n")}), "overflowed");
  CHECK_CONTAINS(message({directory.path("missing")}), "No such file");
  CHECK_CONTAINS(message({x}), "is also an input");
}

TEST_CASE("Sizes expand from lists and ranges") {
  CHECK(bench::expand_sizes({"100", "500:1600:500", "2:4"}) == std::vector<Index>{100, 500, 1000, 1500, 2, 3, 4});
  const std::string item =
      GENERATE("", "0", "-4", "1x", "5:", ":5", "9:3", "1:9:0", "1:2:3:4", "3000000000", "1:2000000");
  CHECK_CONTAINS(get_error<std::invalid_argument>([&] { bench::expand_sizes({item}); }), '"' + item + '"');
}

TEST_CASE("compare writes one row for each backend and one for automatic") {
  const TemporaryDirectory directory;
  const ProcessResult result = run_command({TESSERA_COMPARE, "--routines", "dpotrf,ZGETRS", "--sizes", "9:60:51",
                                            "--rounds", "1", "--csv", directory.path("csv")});
  REQUIRE(result.status == 0);
  CHECK_CONTAINS(result.out, "OpenBLAS");
  CHECK_CONTAINS(result.err, "[4/4]");

  std::istringstream csv(directory.read("csv"));
  std::string line;
  std::getline(csv, line);
  CHECK(line == "routine,n,backend,seconds,gflops,residual,nb,ib,workers");
  for (const std::string problem : {"dpotrf,9,", "dpotrf,60,", "zgetrs,9,", "zgetrs,60,"}) {
    for (const std::string backend : {"vendor,", "serial,", "tiled,", "automatic,"}) {
      REQUIRE(std::getline(csv, line));
      REQUIRE(line.starts_with(problem + backend));
      std::istringstream fields(line.substr(problem.size() + backend.size()));
      std::array<double, 6> numbers{};
      for (double& number : numbers) (fields >> number).ignore();
      CHECK(numbers[1] > 0);
      CHECK(numbers[2] < 1e-14);
      CHECK(numbers[5] >= 1);
    }
  }
  CHECK_FALSE(std::getline(csv, line));
}

TEST_CASE("TESSERA_KERNELS lowers the instruction set, and a bad value is named") {
  const auto compare = [](const std::string& kernels) {
    return run_command(
        {"TESSERA_KERNELS=" + kernels, TESSERA_COMPARE, "--routines", "dgetrf", "--sizes", "20", "--rounds", "1"});
  };
  CHECK(compare("baseline").out.find("Tessera: AVX") == std::string::npos);
  const ProcessResult misspelt = compare("sse");
  CHECK_CONTAINS(misspelt.out, "Tessera: " + std::string(cpu::get_instruction_set_name()));
  CHECK_CONTAINS(misspelt.err, "TESSERA_KERNELS=sse is ignored: expected avx512, avx2 or baseline");
}

TEST_CASE("compare selects the routines that apply to a user's matrix") {
  const TemporaryDirectory directory;
  const auto compare = [&](const char* matrix, const char* routine = nullptr) {
    std::vector<std::string> arguments{TESSERA_COMPARE, "--rounds", "1", "--matrix",
                                       directory.write("a", make_array_file(matrix))};
    if (routine != nullptr) arguments.insert(arguments.end(), {"--routines", routine});
    return run_command(arguments);
  };
  CHECK_CONTAINS(compare("real symmetric\n2 2\n4\n2\n5\n").out, "dpotrf");
  CHECK_CONTAINS(compare("complex general\n2 1\n4 1\n2 0\n").out, "zgetrf");
  CHECK_CONTAINS(compare("real symmetric\n2 2\n1\n2\n1\n", "sposv").err, "not positive definite");
  CHECK_CONTAINS(compare("real general\n2 2\n4\n2\n1\n5\n", "dpotrf").err, "not symmetric");
  CHECK_CONTAINS(compare("complex general\n1 1\n4 1\n", "dgesv").err, "is complex");
}

TEST_CASE("compare writes a trace and a graph with the same tasks") {
  const TemporaryDirectory directory;
  REQUIRE(run_command({TESSERA_COMPARE, "--routines", "dpotrf", "--sizes", "30", "--nb", "10", "--workers", "1",
                       "--rounds", "1", "--trace", directory.path("trace"), "--dot", directory.path("dot")})
              .status == 0);
  const auto count = [&](const char* file, const std::string& substring) {
    const std::string text = directory.read(file);
    int found = 0;
    for (std::size_t at = text.find(substring); at != std::string::npos; at = text.find(substring, at + 1)) ++found;
    return found;
  };
  CHECK(count("trace", R"("ph":"X")") == 8);
  CHECK(count("dot", "fillcolor") == 8);
  CHECK(count("trace", "factor diagonal") == 3);
  CHECK(count("dot", "  0 -> 1;") == 1);
}

TEST_CASE("compare rejects invalid requests before timing") {
  CHECK_CONTAINS(run_command({TESSERA_COMPARE, "--routines", "dsyev"}).err, "\"dsyev\" is not");
  CHECK_CONTAINS(run_command({TESSERA_COMPARE, "--sizes", "10,2000000000"}).err, "does not fit in memory");
  CHECK_CONTAINS(run_command({TESSERA_COMPARE, "--csv", "/nonexistent/out.csv"}).err, "cannot write");
  CHECK(run_command({TESSERA_COMPARE, "--workers", "0"}).status == 2);
}

}  // namespace
}  // namespace tessera::test
