// The drop-in's level 3 BLAS, on Tessera's backends.
#include <tessera/blas.hpp>

#include "algorithms/lapack/blas_call.hpp"
#include "algorithms/lapack/fortran.hpp"
#include "scheduler_cfg/environment.hpp"
#include "scheduler_cfg/shape.hpp"
#include "tiles/cpu/instruction_set.hpp"
#include "tiles/variable_values.hpp"
#include "tiles/vendor/lapack.hpp"

namespace tessera {
namespace {

template <Scalar T>
Result call_routine(const BlasCall<T>& call) {
  const auto& [routine, is_left, uplo, op, op_b, is_unit, alpha, beta, a, b, c] = call;
  const Side side = is_left ? Side::left : Side::right;
  const Diagonal diagonal = is_unit ? Diagonal::unit : Diagonal::non_unit;
  switch (routine) {
      // clang-format off
    case Routine::symm:  return symm<T>(side, uplo, alpha, a, b, beta, c);
    case Routine::hemm:  return hemm<T>(side, uplo, alpha, a, b, beta, c);
    case Routine::syrk:  return syrk<T>(uplo, op, alpha, a, beta, c);
    case Routine::herk:  return herk<T>(uplo, op, std::real(alpha), a, std::real(beta), c);
    case Routine::syr2k: return syr2k<T>(uplo, op, alpha, a, b, beta, c);
    case Routine::her2k: return her2k<T>(uplo, op, alpha, a, b, std::real(beta), c);
    case Routine::trmm:  return trmm<T>(side, uplo, op, diagonal, alpha, a, c);
    case Routine::trsm:  return trsm<T>(side, uplo, op, diagonal, alpha, a, c);
    default:             return gemm<T>(op, op_b, alpha, a, b, beta, c);
      // clang-format on
  }
}

template <Scalar T>
BlasStatus run_blas(const void* call) {
  if (vendor::Lapack::is_running_on_this_thread()) return BlasStatus::declined;  // a plan has chosen its kernels
  try {
    std::ignore = call_routine(*static_cast<const BlasCall<T>*>(call));
    return BlasStatus::done;
  } catch (const std::bad_alloc&) {
    return BlasStatus::out_of_memory;
  } catch (const std::invalid_argument&) {  // views that overlap in a part that BLAS does not access, or huge sizes
    return BlasStatus::declined;
  }
}

std::int64_t get_max_forwarded_work(const Shape& shape) {
  constexpr std::int64_t all = std::numeric_limits<std::int64_t>::max();
  if (Environment::current().options.backend == Backend::vendor) return all;
  if (const char* const text = secure_getenv("TESSERA_BLAS")) {
    if (const std::optional<bool> serves_all = parse_boolean(text)) return *serves_all ? -1 : all;
  }
  // OpenBLAS's kernels for small matrices need AVX-512. It runs all these sizes of gemm and syrk on one thread.
  if (is_general_product(shape.routine))
    return cpu::get_instruction_set() == cpu::InstructionSet::avx512 ? 100 * 100 * 100 : 20 * 20 * 20;
  return only_solves(shape.routine) ? 10 * 10 * 10 : 60 * 60 * 60;
}

}  // namespace
}  // namespace tessera

tessera::BlasEntry tessera_blas_routine(const char* name) {
  using namespace tessera;
  const std::string_view plain_name(name, std::string_view(name).find('_'));
  try {
    const Shape shape = Shape::parse(plain_name).value();
    BlasEntry entry{.max_forwarded_work = get_max_forwarded_work(shape)};
    with_scalar(shape.precision, [&]<Scalar T>(T) { entry.routine = run_blas<T>; });
    return entry;
  } catch (const std::exception&) {  // such as for a lack of memory
    return {};
  }
}
