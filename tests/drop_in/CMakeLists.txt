# Programs that are independent of Tessera, to preload it under.

set(hosts ${CMAKE_CURRENT_BINARY_DIR}/hosts)
find_library(TESSERA_OPENBLAS64 libopenblas64.so.0)
find_program(TESSERA_GFORTRAN gfortran)

function(add_plugin name source integer)
  add_library(${name}_plugin MODULE hosts/${source})
  target_compile_definitions(${name}_plugin PRIVATE INTEGER=${integer})
  target_link_libraries(${name}_plugin PRIVATE ${ARGN})
  set_target_properties(${name}_plugin PROPERTIES
    OUTPUT_NAME ${name} PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${hosts} CXX_VISIBILITY_PRESET default)
  add_dependencies(tessera_tests ${name}_plugin)
endfunction()

function(add_host name source)
  add_executable(${name}_host hosts/${source})
  target_link_libraries(${name}_host PRIVATE ${ARGN})
  set_target_properties(${name}_host PROPERTIES OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${hosts} ENABLE_EXPORTS ON)
  add_dependencies(tessera_tests ${name}_host)
endfunction()

find_package(OpenMP REQUIRED COMPONENTS CXX)
add_host(loader loader.cpp ${CMAKE_DL_LIBS})
add_host(threads threads.cpp ${TESSERA_OPENBLAS} OpenMP::OpenMP_CXX)
add_host(plain plain.c tessera_lapack)
add_plugin(constructor constructor.cpp int ${TESSERA_OPENBLAS})
add_plugin(static_lp64 static_lapack.cpp int)
add_plugin(static_ilp64 static_lapack.cpp long)

add_library(old_runtime SHARED hosts/old_runtime.c)
target_link_options(old_runtime PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/hosts/old_runtime.map)
set_target_properties(old_runtime PROPERTIES OUTPUT_NAME stdc++ SOVERSION 6 LIBRARY_OUTPUT_DIRECTORY ${hosts}/old_runtime)
add_dependencies(tessera_tests old_runtime)

target_sources(tessera_tests PRIVATE
  blas_test.cpp calling_convention_test.cpp host_settings_test.cpp start_up_test.cpp symbol_names_test.cpp)
target_compile_definitions(tessera_tests PRIVATE TESSERA_HOSTS="${hosts}")

if(TESSERA_OPENBLAS64 AND TESSERA_GFORTRAN AND NOT TESSERA_SYSTEM_STARPU)
  add_plugin(lp64 plugin.cpp int ${TESSERA_OPENBLAS})
  add_plugin(ilp64 plugin.cpp long ${TESSERA_OPENBLAS64})
  add_plugin(starpu starpu.cpp int ${TESSERA_OPENBLAS} tessera_starpu_archive)
  add_custom_command(OUTPUT ${hosts}/openmp DEPENDS hosts/openmp.f90
    COMMAND ${TESSERA_GFORTRAN} -Wall -Wextra -fopenmp -ffpe-trap=invalid,zero,overflow
      ${CMAKE_CURRENT_SOURCE_DIR}/hosts/openmp.f90 ${TESSERA_OPENBLAS} -o ${hosts}/openmp)
  add_custom_target(openmp_host DEPENDS ${hosts}/openmp)
  add_dependencies(tessera_tests openmp_host)
  target_sources(tessera_tests PRIVATE preload_test.cpp)
else()
  message(STATUS "Not testing preloads: that needs gfortran, OpenBLAS with 64-bit integers and the private StarPU")
endif()

function(add_external_suite name)
  foreach(backend serial tiled)
    set(test "${name} on the ${backend} backend")
    add_test(NAME ${test} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run-external-suite $<TARGET_FILE:tessera_lapack> ${ARGN})
    set(environment TESSERA_PROFILE=/dev/null TESSERA_BACKEND=${backend} OPENBLAS_NUM_THREADS=1)
    if(backend STREQUAL tiled)
      list(APPEND environment TESSERA_NB=7 TESSERA_WORKERS=2)
    endif()
    set_tests_properties(${test} PROPERTIES LABELS outside TIMEOUT 900 ENVIRONMENT "${environment}")
  endforeach()
endfunction()

find_path(TESSERA_LAPACK_TESTS xlintstd PATHS /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/lapack)
if(TESSERA_LAPACK_TESTS)
  foreach(precision s d c z ds zc)
    add_external_suite("LAPACK's xlintst${precision}"
      lapack ${TESSERA_LAPACK_TESTS}/xlintst${precision} ${TESSERA_LAPACK_TESTS}/${precision}test.in)
  endforeach()
endif()

find_path(TESSERA_BLAS_TESTS xblat3d PATHS /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/blas)
if(TESSERA_BLAS_TESTS)
  foreach(precision s d c z)
    add_external_suite("BLAS's xblat3${precision}"
      blas ${TESSERA_BLAS_TESTS}/xblat3${precision} ${TESSERA_BLAS_TESTS}/${precision}blat3.in ${precision})
    add_external_suite("CBLAS's x${precision}cblat3"
      blas ${TESSERA_BLAS_TESTS}/x${precision}cblat3 ${TESSERA_BLAS_TESTS}/${precision}in3 ${precision})
  endforeach()
endif()

# The distribution's, which uses the system's LAPACK.
execute_process(COMMAND /usr/bin/python3 -c "import hypothesis, pytest, scipy" RESULT_VARIABLE lacks_scipy ERROR_QUIET)
if(NOT lacks_scipy)
  add_external_suite("SciPy's and NumPy's tests" python /usr/bin/python3 -m "not slow")
endif()

find_program(TESSERA_OCTAVE octave-cli)
if(TESSERA_OCTAVE)
  add_external_suite("Octave's operators" octave ${TESSERA_OCTAVE})
endif()
