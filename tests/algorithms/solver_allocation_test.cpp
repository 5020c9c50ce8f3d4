// Allocation failures in calls that are sequences of routines, and on disk.
#include <tessera/tessera.hpp>

#include "tests/support/catch.hpp"
#include "tests/support/failing_allocator.hpp"
#include "tests/support/guarded_matrix.hpp"
#include "tests/support/process.hpp"
#include "tests/support/reference_algebra.hpp"
#include "tiles/random_matrix.hpp"

namespace tessera::test {
namespace {

using Entry = std::complex<double>;
using View = MatrixView<Entry>;

/// Fails the k-th allocation of `call` and all after it, for every k. `operands` must then be unchanged, or bitwise
/// identical to a successful call's. `load` and `store` copy them to and from `call`'s storage.
void check_every_failure(
    const View& operands, const std::function<void()>& call, const std::function<void()>& load = [] {},
    const std::function<void()>& store = [] {}, bool may_round_differently = false) {
  const auto original = Matrix<Entry>(operands);
  load();
  call();
  store();
  const auto expected = Matrix<Entry>(operands);
  bool has_failed = true;
  for (std::int64_t index = 0; has_failed; ++index) {
    copy_entries(original, operands);
    load();
    bool has_thrown = false;
    {
      const AllocationFailures failures(index);
      try {
        call();
      } catch (const std::bad_alloc&) {
        has_thrown = true;
      }
      has_failed = failures.has_failed();
    }
    store();
    CAPTURE(index, has_thrown);
    if (may_round_differently && !has_thrown && count_rounding_errors<Entry>(operands, expected) < 100) continue;
    REQUIRE(are_bitwise_identical<Entry>(operands, has_thrown ? original : expected, Part::all));
  }
  copy_entries(original, operands);
}

/// A, with three columns of B to its right.
struct System {
  explicit System(Index n) : augmented(make_random_matrix<Entry>(n, n + 3, 1)) {
    copy_entries(make_random_definite_matrix<Entry>(n, 2), a);
  }

  Matrix<Entry> augmented;
  View a = augmented.block(0, 0, augmented.rows, augmented.rows);
  View b = augmented.block(0, augmented.rows, augmented.rows, 3);
  std::vector<int> pivots = std::vector<int>(augmented.rows);
};

TEST_CASE("allocation failures in solvers", "[.]") {
  const Options options{.backend = Backend::serial, .nb = GENERATE(64, 16)};
  System system(40);
  const Matrix<Entry> x(40, 3);
  check_every_failure(system.augmented, [&] { std::ignore = solve<Entry>(system.a, system.b, system.b, options); });
  const auto solve_mixed = [&] { std::ignore = gesv_mixed<Entry>(system.a, system.pivots, system.b, x, {}, options); };
  check_every_failure(system.augmented, solve_mixed);

  const Cholesky<Entry> cholesky(system.a, Uplo::lower, options);
  LU<Entry> lu(system.a, options);
  const LDLT<Entry> ldlt(system.a, Uplo::lower, Symmetry::hermitian, options);
  for (const auto* const factorization : std::array<const Factorization<Entry>*, 3>{&cholesky, &lu, &ldlt}) {
    check_every_failure(system.augmented, [&] { factorization->solve(system.b, Transpose::transpose); });
    check_every_failure(system.augmented, [&] { factorization->inverse(system.a); });
  }

  // Two rows that single precision cannot distinguish make the mixed solver fall back.
  for (Index col = 0; col < 40; ++col) system.a(1, col) = system.a(0, col) * (1 + 1e-12 * static_cast<double>(col));
  check_every_failure(system.augmented, solve_mixed);
}

TEST_CASE("allocation failures in QR and band solvers", "[.]") {
  const Options options{.backend = GENERATE(Backend::serial, Backend::tiled), .nb = GENERATE(64, 8), .workers = 2};
  System system(20);
  const View tall = system.a.block(0, 0, 20, 13);
  const View wide = system.a.block(0, 0, 13, 20);
  const View band = system.a.block(0, 0, 19, 20);
  std::vector<Entry> tau(13, 0.5);
  Index rank = 0;
  const auto check = [&](const auto& call) {
    check_every_failure(
        system.augmented, [&] { std::ignore = call(); }, [&] { std::ranges::fill(system.pivots, 0); }, [] {}, true);
  };
  check([&] { return geqrf(tall, tau, options); });
  check([&] { return gelqf(wide, tau, options); });
  check([&] { return orgqr(tall, tau, options); });
  check([&] { return ormqr<Entry>(Side::left, Transpose::conjugate, tall, tau, system.b, options); });
  check([&] { return geqp3(tall, system.pivots, tau, options); });
  check([&] { return gels(Transpose::none, tall, system.b, options); });
  check([&] { return gels(Transpose::none, wide, system.b, options); });
  check([&] { return gelsy(tall, system.b, system.pivots, 1e-9, rank, options); });
  check([&] { return least_squares<Entry>(wide, system.b.block(0, 0, 13, 3), system.b, options); });
  check([&] { return gbsv({6, 6}, band, system.pivots, system.b, options); });
  check([&] { return pstrf(Uplo::lower, system.a, system.pivots, -1, rank, options); });
  for (Index col = 0; col < 20; ++col) band(0, col) = 100;
  check([&] { return pbsv(Uplo::lower, band, system.b, options); });
}

TEST_CASE("allocation failures on disk", "[.]") {
  const Options options{.workers = GENERATE(1, 2)};
  const TemporaryDirectory directory;
  System system(20);
  disk::Matrix<Entry> a(20, 20, {directory.root(), 1 << 20, 8});
  const auto load = [&] { a.write(0, 0, system.a); };
  const auto store = [&] { a.read(0, 0, system.a); };
  check_every_failure(system.augmented, [&] { std::ignore = posv(Uplo::lower, a, system.b, options); }, load, store);
  check_every_failure(system.augmented, [&] { std::ignore = gesv(a, system.pivots, system.b, options); }, load, store);
}

TEST_CASE("A solver whose allocations fail completes or leaves A and B unchanged", "[limits]") {
  const auto module = std::filesystem::path(TESSERA_MOCK_VENDOR).replace_filename("libfailing_allocator.so");
  check_passes_silently("allocation failures in solvers", {"LD_PRELOAD=" + module.string()});
  check_passes_silently("allocation failures in QR and band solvers", {"LD_PRELOAD=" + module.string()});
  check_passes_silently("allocation failures on disk", {"LD_PRELOAD=" + module.string()});
}

}  // namespace
}  // namespace tessera::test
