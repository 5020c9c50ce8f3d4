// The spellings of the TESSERA_* variables.
#include "tests/support/catch.hpp"
#include "tests/support/platform.hpp"

namespace tessera::test {
namespace {

Environment read_valid_variable(const char* name, const char* value) {
  Environment environment = make_environment({{name, value}});
  CHECK(environment.warnings == "");
  return environment;
}

TEST_CASE("Variable values are case-insensitive", "[host]") {
  for (const char* const value : {"1", "on", "TRUE", "Yes"}) {
    CHECK(read_valid_variable("TESSERA_VERBOSE", value).verbose);
    CHECK(read_valid_variable("TESSERA_GPUS", value).options.gpus == 1);
  }
  for (const char* const value : {"0", "Off", "false", "NO"}) {
    CHECK_FALSE(read_valid_variable("TESSERA_VERBOSE", value).verbose);
    CHECK(read_valid_variable("TESSERA_GPUS", value).options.gpus == 0);
  }
  CHECK(read_valid_variable("TESSERA_BACKEND", "Tiled").options.backend == Backend::tiled);
  read_valid_variable("TESSERA_KERNELS", "AVX2");
  read_valid_variable("TESSERA_PROFILE", "off");
}

TEST_CASE("TESSERA_GPU_MEMORY takes MiB or a unit", "[host]") {
  for (const char* const value : {"1536", "1536M", "1.5G", "1.5gb", "1.5GiB", "1572864k"})
    CHECK(read_valid_variable("TESSERA_GPU_MEMORY", value).options.gpu_memory == Index{1536} << 20);
}

TEST_CASE("Profile warnings exclude those about variables", "[host]") {
  CHECK(make_environment({{"TESSERA_NB", "x"}, {"TESSERA_PROFILE", "off"}}).get_profile_warnings().empty());
  const Environment environment = make_environment({{"TESSERA_NB", "x"}, {"TESSERA_PROFILE", "/nonexistent"}});
  CHECK(environment.warnings.starts_with("TESSERA_NB=x is ignored"));
  CHECK(environment.get_profile_warnings().starts_with("a profile is ignored: cannot read /nonexistent"));
}

TEST_CASE("An invalid GPU variable forbids GPUs", "[host]") {
  CHECK(make_environment({{"TESSERA_GPUS", "maybe"}}).options.gpus == 0);
  for (const char* const value : {"half", "-1", "4x", "4GG", "G", "nan", "inf", "99999999999T"}) {
    const Environment environment = make_environment({{"TESSERA_GPUS", "1"}, {"TESSERA_GPU_MEMORY", value}});
    CHECK(environment.options.gpus == 0);
    CHECK_CONTAINS(environment.warnings, std::string("TESSERA_GPU_MEMORY=") + value);
  }
}

}  // namespace
}  // namespace tessera::test
