// Solves A X = B from Matrix Market files.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <optional>
#include <tessera/tessera.hpp>

#include "bench/command_line.hpp"
#include "bench/output_files.hpp"
#include "bench/program.hpp"
#include "bench/stored_matrix.hpp"
#include "tiles/format.hpp"
#include "tiles/matrix_market/reader.hpp"
#include "tiles/matrix_market/writer.hpp"

namespace tessera::bench {
namespace {

struct Flags {
  std::string a_path;
  std::optional<std::string> b_path;
  std::optional<std::string> x_path;
  bool writes_inaccurate_x = false;
  std::string backend = "automatic";
  Options options;
};

std::string format_method(const Solution& solution) {
  std::string text(to_string(solution.method));
  if (solution.banded) text += " of a band";
  if (solution.mixed) text += " in single precision";
  if (solution.equilibrated) text += ", equilibrated";
  if (solution.iterations > 0)
    text += format_text(", {} step{} of refinement", solution.iterations, solution.iterations == 1 ? "" : "s");
  return solution.fallback.empty() ? text : format_text("{} ({})", text, solution.fallback);
}

/// A 1 x n B is one right-hand side, as NumPy users write a vector.
bool is_row_vector(const matrix_market::Header& b, Index n) { return b.rows == 1 && b.cols == n; }

double measure_seconds(const auto& body) {
  const auto start = std::chrono::steady_clock::now();
  body();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

template <Scalar T>
void solve_rectangular(const Flags& flags, const Matrix<T>& a, const MatrixView<T>& b, const Matrix<T>& x) {
  LeastSquaresSolution solution;
  const double seconds = measure_seconds([&] { solution = least_squares<T>(a, b, x, flags.options); });
  if (!solution) throw std::runtime_error("the arithmetic overflowed: B or X is too large");
  const Index full_rank = std::min(a.rows, a.cols);
  print_line("method          least squares by QR{}", solution.rank < a.cols ? ", X of the least norm" : "");
  print_line("plan            {}", describe(solution.plan));
  print_line("time            {:.3g} s", seconds);
  print_line("rank            {} of {}{}", solution.rank, full_rank, solution.rank < full_rank ? ", deficient" : "");
  if (b.cols > 0)
    print_line("residual        {:.2e} (2-norm of the worst column)", std::ranges::max(solution.residual_norms));
  print_line("condition       {:.2e} (2-norm estimate; rcond {:.2e})", 1 / solution.rcond, solution.rcond);
  std::fflush(stdout);
  if (flags.x_path) matrix_market::write(*flags.x_path, x);
}

template <Scalar T>
void solve_square(const Flags& flags, const StoredMatrix<T>& a, const MatrixView<T>& b, const Matrix<T>& x) {
  const std::string a_name = matrix_market::get_input_name(flags.a_path);
  Solution solution;
  const double seconds = measure_seconds([&] {
    solution = a.bandwidths ? solve_band<T>(*a.bandwidths, a.entries, b, x, flags.options)
                            : tessera::solve<T>(a.entries, b, x, flags.options);
  });
  if (solution.status == Status::singular) {
    throw std::runtime_error(format_text(
        "{} is singular: column {} is linearly dependent on the previous ones (rcond 0)", a_name, solution.info));
  }
  if (solution.status == Status::not_finite)
    throw std::runtime_error("the arithmetic overflowed: " + a_name +
                             " is singular to working precision, or B or X is too large");
  print_line("method          {}", format_method(solution));
  print_line("plan            {}", describe(solution.plan));
  print_line("time            {:.3g} s", seconds);
  print_line("backward error  {:.2e}", solution.backward_error);
  print_line("condition       {:.2e} (1-norm estimate; rcond {:.2e})", 1 / solution.rcond, solution.rcond);
  std::fflush(stdout);

  const bool writes_x = flags.x_path && (solution || flags.writes_inaccurate_x);
  if (writes_x) matrix_market::write(*flags.x_path, x);
  if (solution) return;
  const std::string cause = solution.status == Status::ill_conditioned
                                ? a_name + " is singular to working precision, so X may have no correct digit"
                                : "the backward error is large, because entries grew or underflowed in the factors";
  throw InaccurateResult(cause + (flags.x_path && !writes_x ? ". X is not written without --write-inaccurate" : ""));
}

template <Scalar T>
void solve(const Flags& flags, matrix_market::Reader& a_file, std::optional<matrix_market::Reader>& b_file) {
  const Index m = a_file.header().rows;
  const Index n = a_file.header().cols;
  const Index columns = b_file && !is_row_vector(b_file->header(), m) ? b_file->header().cols : 1;
  const StoredMatrix<T> a = read_stored_matrix<T>(a_file, matrix_market::get_input_name(flags.a_path), columns);
  const Matrix<T> b_entries = b_file ? b_file->read<T>() : a.compute_row_sums();
  const MatrixView<T> b{b_entries.data, m, columns};
  print_line("A               {} x {}, {}", m, n, is_complex<T> ? "complex" : "real");
  print_line("B               {} x {}{}", m, columns, b_file ? "" : ", A * ones");
  const Matrix<T> x(n, columns);
  if (m == n) return solve_square(flags, a, b, x);
  solve_rectangular(flags, a.entries, b, x);
}

void declare_flags(CLI::App& app, Flags& flags) {
  add_option(app, "A", flags.a_path, "A matrix, or - for standard input. A rectangular one gives least squares")
      ->required();
  add_option(app, "B", flags.b_path, "The right-hand sides (default: A * ones)");
  add_option(app, "-o,--output", flags.x_path, "Where to write X, or - for standard output");
  app.add_flag("--write-inaccurate", flags.writes_inaccurate_x, "Write X even with exit status 3")->needs("--output");
  add_option(app, "--backend", flags.backend, "The backend", CLI::IsMember({"automatic", "tiled", "serial", "vendor"}));
  add_plan_flags(app, flags.options);
}

void run(Flags flags) {
  flags.options.backend = parse_backend(flags.backend).value();
  if (flags.a_path == "-" && flags.b_path == "-")
    throw std::invalid_argument("only one of A and B can be \"-\", standard input");
  prepare_outputs({&flags.x_path}, {flags.a_path, flags.b_path.value_or("")});
  matrix_market::Reader a_file(flags.a_path);
  const matrix_market::Header& a = a_file.header();
  if (a.rows == 0 || a.cols == 0) {
    throw std::runtime_error(format_text("{} is {} x {}, but A must not be empty",
                                         matrix_market::get_input_name(flags.a_path), a.rows, a.cols));
  }
  std::optional<matrix_market::Reader> b_file;
  if (flags.b_path) {
    const matrix_market::Header& b = b_file.emplace(*flags.b_path).header();
    if (b.rows != a.rows && !is_row_vector(b, a.rows)) {
      throw std::runtime_error(format_text("{} is {} x {}, but B must have A's {} rows",
                                           matrix_market::get_input_name(*flags.b_path), b.rows, b.cols, a.rows));
    }
  }
  if (a.field == matrix_market::Field::complex || (b_file && b_file->header().field == matrix_market::Field::complex)) {
    solve<std::complex<double>>(flags, a_file, b_file);
  } else {
    solve<double>(flags, a_file, b_file);
  }
}

}  // namespace
}  // namespace tessera::bench

int main(int argc, char** argv) {
  using namespace tessera::bench;
  return run_program("Solves A X = B from Matrix Market files, in double precision.", argc, argv, declare_flags, run);
}
