// The factor objects and the argument checks of device.hpp, on any GPU. The numerical suite has its arithmetic.
#include "algorithms/accuracy/residual.hpp"
#include "algorithms/routines/routine.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/device_copy.hpp"
#include "tests/support/gpu_mode.hpp"
#include "tests/support/process.hpp"
#include "tiles/random_matrix.hpp"

namespace tessera::test {
namespace {

/// Whether `solve(b)` gives the X of op(A) X = B.
template <Scalar T>
bool solves_system(const Matrix<T>& a, Transpose transpose, const auto& solve) {
  const auto b = make_random_matrix<T>(a.rows, 3, 5);
  const auto x = Matrix<T>(b);
  const DeviceCopy<T> copy(x);
  solve(copy.view);
  copy.download();
  const double residual = Residuals<T>::compute_for_solve(apply_transpose(transpose, Tile<T>{a}), x, b);
  return residual < 30 * std::numeric_limits<RealOf<T>>::epsilon();
}

TEMPLATE_TEST_CASE("Factor objects on a GPU solve and give the host's determinant", "[.][gpu]", float,
                   std::complex<double>) {
  using T = TestType;
  const Uplo uplo = GENERATE(Uplo::lower, Uplo::upper);
  const Options options{.nb = uplo == Uplo::lower ? 0 : 16};
  device::Cholesky cholesky(DeviceCopy<T>(make_random_definite_matrix<T>(9, 1)).view, uplo, nullptr, options);
  device::LU lu(DeviceCopy<T>(make_random_matrix<T>(9, 9, 1)).view, nullptr, options);
  for (const Index n : {70, 33}) {
    const T* const previous_address = lu.factors().data;
    const auto definite = make_random_definite_matrix<T>(n, 2);
    REQUIRE(cholesky.refactor(DeviceCopy<T>(definite).view).info == 0);
    CHECK(solves_system(definite, Transpose::none, [&](auto b) { cholesky.solve(b); }));
    CHECK(std::abs(cholesky.log_determinant() - Cholesky<T>(definite).log_determinant()) < 1e-3);

    const auto general = make_random_matrix<T>(n, n, 2);
    REQUIRE(lu.refactor(DeviceCopy<T>(general).view).info == 0);
    for (const Transpose transpose : {Transpose::none, Transpose::conjugate})
      CHECK(solves_system(general, transpose, [&](auto b) { lu.solve(b, transpose); }));
    const LogDeterminant<T> determinant = lu.log_determinant();
    const LogDeterminant<T> expected = LU<T>(general).log_determinant();
    CHECK(std::abs(determinant.log_abs - expected.log_abs) + std::abs(determinant.sign - expected.sign) < 1e-2);
    CHECK((lu.order() == n && std::ssize(lu.pivots()) == n));
    if (n == 33) CHECK(lu.factors().data == previous_address);
  }
}

TEST_CASE("A factor object on a GPU without valid factors throws and frees its memory", "[.][gpu]") {
  const DeviceCopy<double> regular(make_random_matrix<double>(8, 8, 1));
  const DeviceCopy<double> singular(Matrix<double>(8, 8));
  const emulator::Control* const control = emulator_control();
  const std::int64_t initial_bytes = control != nullptr ? control->allocated_bytes : 0;
  {
    device::LU<double> lu;
    const auto get_solve_error = [&] { return get_error<std::domain_error>([&] { lu.solve(singular.view); }); };
    CHECK_CONTAINS(get_solve_error(), "there are no factors");
    CHECK(lu.refactor(singular.view).info == 1);
    CHECK_CONTAINS(get_solve_error(), "pivot 1 of A was rejected");
    REQUIRE(lu.refactor(regular.view).info == 0);
    const auto get_refactor_error = [&](DeviceMatrixView<const double> a) {
      return get_error<std::invalid_argument>([&] { lu.refactor(a); });
    };
    const double host_entry = 1;
    CHECK_CONTAINS(get_refactor_error({regular.view.data, 8, 7}), "A must be square");
    CHECK_CONTAINS(get_refactor_error({&host_entry, 1, 1}), "A is not in the memory");
    CHECK_CONTAINS(get_refactor_error(lu.factors()), "A overlaps the factors");
    CHECK(run_in_forked_child([&] {
            const bool throws =
                contains(get_error<std::runtime_error>([&] { std::ignore = lu.log_determinant(); }), "forked");
            lu = {};
            return throws ? 0 : 1;
          }) == 0);
    device::LU<double> moved = std::exchange(lu, {});
    CHECK((moved && moved.order() == 8 && !lu && lu.order() == 0));
    CHECK((moved.refactor({}).info == 0 && moved.log_determinant().log_abs == 0));
  }
  if (control != nullptr) CHECK(control->allocated_bytes == initial_bytes);
}

TEST_CASE("A product on a GPU rejects operands that overlap or do not conform or are on the host", "[.][gpu]") {
  const auto host = make_random_matrix<double>(4, 4, 1);
  const DeviceCopy<double> a(host);
  const DeviceCopy<double> c(host);
  const auto get_message = [&](DeviceMatrixView<double> b) {
    return get_error<std::invalid_argument>(
        [&] { std::ignore = device::gemm(Transpose::none, Transpose::none, 1, a.view, b, 0, c.view); });
  };
  CHECK_CONTAINS(get_message(c.view), "overlap");
  CHECK_CONTAINS(get_message({a.view.data, 3, 4}), "op(B) is 3 x 4");
  CHECK_CONTAINS(get_message({host.data, 4, 4}), "B is not in the memory of GPU 0, which holds C");
}

}  // namespace
}  // namespace tessera::test
