// Calls into libtessera_lapack, as Fortran makes them.
#pragma once

#include <dlfcn.h>

#include <stdexcept>
#include <vector>

#include "algorithms/dispatch/problem.hpp"

namespace tessera::test {

/// With all arguments by address. Returns info.
template <class... Arguments>
int call_fortran(const std::string& name, Arguments... arguments) {
  void* const library = dlopen(TESSERA_LAPACK_LIBRARY, RTLD_NOW | RTLD_LOCAL);
  const auto address = [](auto& argument) -> const void* {
    if constexpr (std::is_pointer_v<std::remove_reference_t<decltype(argument)>>) {
      return argument;
    } else {
      return &argument;
    }
  };
  using Function = void(decltype(address(arguments))..., int*);
  auto* const function =
      reinterpret_cast<Function*>(library == nullptr ? nullptr : dlsym(library, (name + "_").c_str()));
  if (function == nullptr) throw std::runtime_error(dlerror());
  int info = 77;
  function(address(arguments)..., &info);
  return info;
}

template <Scalar T>
int call_fortran(const Problem<T>& problem) {
  const auto [routine, a, b, pivots, uplo, transpose] =
      std::tuple(problem.routine, problem.a, problem.b, problem.pivots.data(), problem.uplo, problem.transpose);
  std::string name = problem.shape().name();
  if (!is_complex<T> && get_family(routine) == Family::hermitian) name.replace(1, 2, "sy");
  const auto [m, n, lda, nrhs, ldb] = std::array{int(a.rows), int(a.cols), int(a.ld), int(b.cols), int(b.ld)};
  const char triangle = "lU"[static_cast<int>(uplo)];
  std::vector<T> work(n + 1);
  if (uses_cholesky(routine) && !solves(routine)) return call_fortran(name, triangle, n, a.data, lda);
  if (uses_cholesky(routine)) return call_fortran(name, triangle, n, nrhs, a.data, lda, b.data, ldb);
  if (routine == Routine::getrf) return call_fortran(name, m, n, a.data, lda, pivots);
  if (routine == Routine::getri) return call_fortran(name, n, a.data, lda, pivots, work.data(), n + 1);
  if (routine == Routine::gesv) return call_fortran(name, n, nrhs, a.data, lda, pivots, b.data, ldb);
  if (routine == Routine::getrs)
    return call_fortran(name, "NtC"[static_cast<int>(transpose)], n, nrhs, a.data, lda, pivots, b.data, ldb);
  if (!solves(routine)) return call_fortran(name, triangle, n, a.data, lda, pivots, work.data(), 1);
  if (!factors(routine)) return call_fortran(name, triangle, n, nrhs, a.data, lda, pivots, b.data, ldb);
  return call_fortran(name, triangle, n, nrhs, a.data, lda, pivots, b.data, ldb, work.data(), 1);
}

}  // namespace tessera::test
