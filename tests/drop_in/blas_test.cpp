// The drop-in's level 3 BLAS. Reference BLAS's own tests cover its results under the plain names.
#include <dlfcn.h>

#include "algorithms/accuracy/norms.hpp"
#include "algorithms/lapack/fortran.hpp"
#include "algorithms/lapack/unblocked_blas.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/routine_fixture.hpp"
#include "tiles/random_matrix.hpp"

namespace tessera::test {
namespace {

template <class... Arguments>
void call_drop_in(const std::string& name, Arguments... arguments) {
  void* const function = dlsym(dlopen(TESSERA_LAPACK_LIBRARY, RTLD_NOW), name.c_str());
  REQUIRE(function != nullptr);
  reinterpret_cast<void (*)(Arguments...)>(function)(arguments...);
}

TEMPLATE_TEST_CASE("Each spelling of a BLAS name takes its own integers", "", int, std::int64_t) {
  using Integer = TestType;
  using T = std::complex<float>;
  const std::string prefix = GENERATE("", "scipy_");
  const std::string suffix = sizeof(Integer) == 8 ? "64_" : "";
  const std::array<Integer, 3> sizes{110, 120, 130};
  const auto& [n, k, ld] = sizes;
  const auto a = make_random_matrix<T>(ld, k, 1);
  const auto b = make_random_matrix<T>(ld, k, 2);
  const auto expected = make_random_matrix<T>(ld, n, 3);
  const Matrix<T> by_fortran = expected;
  const Matrix<T> by_c = expected;
  const T alpha(0.5, -2);
  const float beta = 3;
  REQUIRE(her2k<T>(Uplo::upper, Transpose::none, alpha, a.block(0, 0, n, k), b.block(0, 0, n, k), beta,
                   expected.block(0, 0, n, n)));
  call_drop_in(prefix + "cher2k_" + suffix, "upper", "n", &n, &k, &alpha, a.data, &ld, b.data, &ld, &beta,
               by_fortran.data, &ld);
  constexpr std::array flags{102, 121, 111};  // CblasColMajor, CblasUpper and CblasNoTrans
  call_drop_in(prefix + "cblas_cher2k" + suffix, flags[0], flags[1], flags[2], n, k, &alpha, a.data, ld, b.data, ld,
               beta, by_c.data, ld);
  CHECK(are_bitwise_identical<T>(by_fortran, expected, Part::all));
  CHECK(are_bitwise_identical<T>(by_c, expected, Part::all));
}

TEST_CASE("The unblocked BLAS agrees with the tile kernels") {
  using T = std::complex<double>;
  using enum Routine;
  using Entry = BlasEntry(const char*);
  const auto find_routine = reinterpret_cast<Entry*>(dlsym(dlopen(TESSERA_LIBRARY, RTLD_NOW), "tessera_blas_routine"));
  constexpr Index n = 7;
  std::mt19937_64 random(1);
  for (int round = 0; round < 400; ++round) {
    const Routine routine = std::array{gemm, symm, hemm, syrk, herk, syr2k, her2k, trmm, trsm}[round % 9];
    const bool is_hermitian = routine == herk || routine == her2k;
    const auto draw_transpose = [&] { return static_cast<Transpose>(random() % 3); };
    const auto draw_factor = [&](bool is_real) {
      return std::array{T(0), T(1), T(-2, is_real ? 0 : 1), T(3)}[random() % 4];
    };
    const auto a = make_random_matrix<T>(n, n, random());
    const auto b = make_random_matrix<T>(n, n, random());
    const auto expected = make_random_matrix<T>(n, n, random());
    const Matrix<T> actual = expected;
    for (Index i = 0; i < n; ++i) a(i, i) += 3;
    BlasCall<T> call{routine, !has_triangle(routine) || random() % 2 == 0, static_cast<Uplo>(random() % 2)};
    if (routine != symm && routine != hemm) call.transpose = draw_transpose();
    if (is_rank_update(routine) && call.transpose != Transpose::none)
      call.transpose = is_hermitian ? Transpose::conjugate : Transpose::transpose;
    if (routine == gemm) call.transpose_b = draw_transpose();
    std::tie(call.is_unit, call.alpha, call.beta) =
        std::tuple{random() % 2 == 0, draw_factor(routine == herk), draw_factor(is_hermitian)};
    std::tie(call.a, call.b, call.c) = std::tie(a, b, expected);
    const std::string name = Shape{routine, 'z'}.name() + "_";
    CAPTURE(name, round);
    REQUIRE(find_routine(name.c_str()).routine(&call) == BlasStatus::done);
    call.c = actual;
    unblocked::run_blas(call);
    for (Index i = 0; i < n * n; ++i) actual.data[i] -= expected.data[i];
    CHECK(compute_infinity_norm(actual) < 1e-12);
  }
}

}  // namespace
}  // namespace tessera::test
