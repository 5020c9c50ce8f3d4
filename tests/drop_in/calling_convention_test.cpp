// Calls with several strings, without `info`, and with `info` before other arguments.
#include "algorithms/lapack/calling_convention.hpp"

#include "tests/support/catch.hpp"
#include "tiles/vendor/integer_width.hpp"

namespace tessera::test {
namespace {

void store_lengths(const char* /*jobz*/, const char* /*uplo*/, std::size_t* lengths, std::size_t jobz_length,
                   std::size_t uplo_length) {
  lengths[0] = jobz_length;
  lengths[1] = uplo_length;
}

template <class Integer>
void clear_info_if_valid(const char* jobz, Integer* info, const char* uplo, const Integer* lda, std::size_t jobz_length,
                         std::size_t uplo_length) {
  if (*jobz == 'N' && *uplo == 'L' && *lda == 1 && jobz_length == 1 && uplo_length == 1) *info = 0;
}

TEST_CASE("A forwarded call has a hidden length for each string") {
  std::array<std::size_t, 2> lengths{};
  fortran::call_host_routine<2>(reinterpret_cast<void*>(store_lengths), "V", "L", lengths.data());
  CHECK(lengths == std::array<std::size_t, 2>{1, 1});
}

TEST_CASE("Only the argument at the position of info is overwritten") {
  std::array values{7, 8};
  const std::array<void*, 2> addresses{values.data(), values.data() + 1};
  FortranRoutine* const routine = [](void* const* /*arguments*/) { return -3; };
  CHECK(fortran::call_tessera_routine<1>(routine, addresses) == -3);
  CHECK(values == std::array{-3, 8});
}

TEST_CASE("The integer width is probed for any position of info and any string count") {
  using vendor::IntegerWidth;
  const auto probe = [](auto* routine) { return vendor::probe_routine(reinterpret_cast<void*>(routine), "N?L1"); };
  CHECK(probe(clear_info_if_valid<std::int32_t>) == IntegerWidth::bits_32);
  CHECK(probe(clear_info_if_valid<std::int64_t>) == IntegerWidth::bits_64);
}

}  // namespace
}  // namespace tessera::test
