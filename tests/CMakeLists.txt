find_package(BZip2 REQUIRED)
find_package(Catch2 REQUIRED)
include(Catch)
find_library(TESSERA_OPENBLAS libopenblas.so.0)

add_library(catch_runner OBJECT support/catch.cpp)
target_link_libraries(catch_runner PUBLIC Catch2::Catch2)
target_compile_definitions(catch_runner PUBLIC TESSERA_CATCH_VERSION=${Catch2_VERSION_MAJOR})
target_compile_options(catch_runner PRIVATE -O0)

# A vendor that misbehaves on request.
add_library(mock_vendor MODULE support/mock_vendor.cpp)
target_link_libraries(mock_vendor PRIVATE ${CMAKE_DL_LIBS})

add_library(mock_nvml MODULE support/mock_nvml.cpp)

# Preloaded into the tests of allocation failure.
add_library(failing_allocator MODULE support/failing_allocator.cpp)

file(GLOB test_sources CONFIGURE_DEPENDS
  tiles/*_test.cpp scheduler_cfg/*_test.cpp dag/*_test.cpp algorithms/*_test.cpp autotune/*_test.cpp bench/*_test.cpp)
add_executable(tessera_tests ${test_sources} drop_in/host_process_test.cpp drop_in/soak_test.cpp
  support/routine_fixture.cpp support/gpu_mode.cpp support/main.cpp support/process.cpp)
target_link_libraries(tessera_tests PRIVATE tessera_program PkgConfig::lapacke BZip2::BZip2 catch_runner)
target_compile_definitions(tessera_tests PRIVATE
  TESSERA_LIBRARY="$<TARGET_FILE:tessera>"
  TESSERA_LAPACK_LIBRARY="$<TARGET_FILE:tessera_lapack>"
  TESSERA_MOCK_VENDOR="$<TARGET_FILE:mock_vendor>"
  TESSERA_MOCK_NVML="$<TARGET_FILE:mock_nvml>"
  TESSERA_AUTOTUNE="$<TARGET_FILE:autotune_program>"
  TESSERA_SOLVE="$<TARGET_FILE:solve_program>"
  TESSERA_COMPARE="$<TARGET_FILE:compare_program>")
target_compile_options(tessera_tests PRIVATE -O1) # halves the build, and the time goes to the library anyway
target_precompile_headers(tessera_tests PRIVATE support/precompiled.hpp)
set_target_properties(tessera_tests PROPERTIES ENABLE_EXPORTS ON) # for its xerbla_
add_dependencies(tessera_tests tessera_lapack mock_nvml mock_vendor autotune_program solve_program compare_program)

# A sanitizer needs more memory and stack than some tests allow, speaks up when a forked child exits, and must be the
# first library of any program.
if(CMAKE_CXX_FLAGS MATCHES -fsanitize)
  set(is_sanitized ON)
  set(selection ~[limits])
  if(CMAKE_CXX_FLAGS MATCHES -fsanitize=thread)
    set(checks_races ON)
    string(APPEND selection ~[no-tsan]) # they fork with threads, race on purpose or take minutes
  endif()
else()
  add_subdirectory(drop_in)
endif()
set_source_files_properties(algorithms/allocation_test.cpp PROPERTIES
  COMPILE_DEFINITIONS TESSERA_FAILING_ALLOCATOR="$<TARGET_FILE:failing_allocator>")
add_dependencies(tessera_tests failing_allocator)
catch_discover_tests(tessera_tests TEST_SPEC ${selection}~[.]
  PROPERTIES TIMEOUT 600 ENVIRONMENT CUDA_VISIBLE_DEVICES=) # or the tuner would take them

# The kernels, executors and solvers without the programs and the tuner, which builds quickly under a sanitizer.
add_executable(core_tests EXCLUDE_FROM_ALL
  algorithms/batched_test.cpp algorithms/column_routines_test.cpp algorithms/disk_test.cpp algorithms/products_test.cpp algorithms/queue_test.cpp
  algorithms/routines_test.cpp algorithms/solve_test.cpp algorithms/symmetric_test.cpp
  dag/static_schedule_test.cpp tiles/work_sharing_test.cpp tiles/lu_panel_test.cpp tiles/matrix_market_test.cpp
  support/routine_fixture.cpp support/gpu_mode.cpp support/main.cpp support/process.cpp)
target_link_libraries(core_tests PRIVATE
  tessera_core tessera_accuracy tessera_market PkgConfig::lapacke BZip2::BZip2 catch_runner)
target_compile_options(core_tests PRIVATE -O0)
target_precompile_headers(core_tests PRIVATE support/precompiled.hpp)
set_target_properties(core_tests PROPERTIES EXPORT_COMPILE_COMMANDS OFF) # tessera_tests has the same files

add_subdirectory(docs)
add_subdirectory(fuzz)
if(TESSERA_HAS_MPI AND TESSERA_SCALAPACK)
  add_subdirectory(mpi)
endif()
if(TESSERA_HAS_CUDA)
  add_subdirectory(gpu)
endif()

add_test(NAME "The example solves its systems" COMMAND solve_system)
set_tests_properties("The example solves its systems" PROPERTIES PASS_REGULAR_EXPRESSION "x = 1 2 3.*y = 1 1 1")
add_test(NAME "The Gaussian process finds its length scale" COMMAND gaussian_process)
set_tests_properties("The Gaussian process finds its length scale" PROPERTIES PASS_REGULAR_EXPRESSION "best length 0.8")
add_test(NAME "The KKT example shifts until it has a minimum" COMMAND kkt)
set_tests_properties("The KKT example shifts until it has a minimum" PROPERTIES PASS_REGULAR_EXPRESSION "shift 2: inertia 3, 1, 0.x =")

if(TARGET spmv)
  add_test(NAME "Own kernels: sparse products" COMMAND spmv --check)
  add_test(NAME "Own kernels: a sparse matrix from a file" COMMAND spmv --check ${PROJECT_SOURCE_DIR}/examples/beam.mtx)
  if(NOT checks_races) # TSan cannot see libgomp's barriers, and would report every entry of every array
    add_test(NAME "Own kernels: stencils" COMMAND stencil --check)
    add_test(NAME "Own kernels: a tuned stencil" COMMAND stencil --size 32 --budget 0.2)
    add_test(NAME "Own kernels: fused loops" COMMAND fusion --check)
  endif()
  get_directory_property(own_kernel_tests TESTS)
  list(FILTER own_kernel_tests INCLUDE REGEX "^Own kernels")
  set_tests_properties(${own_kernel_tests} PROPERTIES LABELS own-kernels)
endif()

function(add_package_test name script)
  add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -DBUILD=${PROJECT_BINARY_DIR} -DSOURCE=${PROJECT_SOURCE_DIR}
    -DCOMPILER=${CMAKE_CXX_COMPILER} ${ARGN} -P ${CMAKE_CURRENT_SOURCE_DIR}/package/${script})
  set_tests_properties(${name} PROPERTIES RESOURCE_LOCK installation)
endfunction()

if(NOT is_sanitized)
  add_package_test("An installed Tessera builds the example" install_test.cmake
    -DLIBDIR=${CMAKE_INSTALL_LIBDIR} -DTUNES=${TESSERA_TUNE_ON_INSTALL} -DSYSTEM_STARPU=${TESSERA_SYSTEM_STARPU})
  if(EXISTS /usr/bin/dpkg-shlibdeps)
    add_package_test("The Debian package has its dependencies and runs" deb_test.cmake)
  endif()
  add_package_test("A project fetches Tessera and builds the example" fetch_test.cmake -DSTARPU_ARCHIVE=${starpu_archive})
  set_tests_properties("A project fetches Tessera and builds the example" PROPERTIES LABELS slow)
endif()

# One archive that tests and times Tessera on another machine.
add_custom_target(hardware-check VERBATIM COMMAND ${CMAKE_COMMAND}
  "-DPROGRAMS=$<TARGET_FILE:tessera_tests>$<SEMICOLON>$<TARGET_FILE:autotune_program>$<SEMICOLON>$<TARGET_FILE:compare_program>"
  -DMODULE=$<$<BOOL:${TESSERA_HAS_CUDA}>:${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/lib${tessera_gpu_module}.so>
  -DOPENBLAS=${TESSERA_OPENBLAS} -DARCHIVE=${PROJECT_BINARY_DIR}/tessera-hardware-check.tar.gz
  -P ${PROJECT_SOURCE_DIR}/cmake/PackHardwareCheck.cmake)
add_dependencies(hardware-check tessera_tests)
