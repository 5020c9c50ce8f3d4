cmake_minimum_required(VERSION 4.4)
file(STRINGS algorithms/api/include/tessera/version.hpp version REGEX "^#define TESSERA_VERSION_[A-Z]+ [0-9]+$")
list(TRANSFORM version REPLACE ".* " "")
list(JOIN version . version)
project(tessera VERSION ${version} DESCRIPTION "Tiled dense factorizations and solvers on StarPU" LANGUAGES C CXX)

# Clang serves only the libFuzzer preset.
if(NOT (CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 16)
   AND NOT CMAKE_CXX_FLAGS MATCHES fuzzer)
  message(FATAL_ERROR "Tessera needs GCC 16 or later, but ${CMAKE_CXX_COMPILER} is ${CMAKE_CXX_COMPILER_ID} "
    "${CMAKE_CXX_COMPILER_VERSION}. Set CC and CXX, or run ./bootstrap.")
endif()

option(TESSERA_BUILD_PROGRAMS "Build the programs in bench/" ${PROJECT_IS_TOP_LEVEL})
option(TESSERA_BUILD_TESTS "Build the tests and the examples" ${PROJECT_IS_TOP_LEVEL})
option(TESSERA_PYTHON "Build the Python package, for an interpreter that has nanobind and NumPy" OFF)
option(TESSERA_TUNE_ON_INSTALL "Run the tuner at the end of cmake --install" ON)
set(TESSERA_TUNE_BUDGET 120 CACHE STRING "The seconds that it may take")
option(TESSERA_SYSTEM_STARPU "Link the installed StarPU 1.4 instead of building a private one" OFF)
set(TESSERA_PREBUILT "" CACHE PATH "A finished build directory, whose StarPU and CPU kernels are linked and not compiled")
option(TESSERA_WERROR "Treat warnings as errors" OFF)

if(TESSERA_PYTHON)
  set(TESSERA_BUILD_PROGRAMS ON) # the package has the tuner
endif()
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The build type" FORCE)
endif()

include(GNUInstallDirs)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME main)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(highway REQUIRED IMPORTED_TARGET libhwy>=1.0)
include(cmake/Cuda.cmake)
include(cmake/Mpi.cmake)
include(cmake/StarPU.cmake)

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF) # there are none, and the scan preprocesses every file again
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_compile_options($<$<CONFIG:>:-O2>) # inside a project that has no build type
add_compile_options(-Wall -Wextra $<$<BOOL:${TESSERA_WERROR}>:-Werror>)
include_directories(${PROJECT_SOURCE_DIR})

set(tessera_public_include_directories tiles/include scheduler_cfg/include algorithms/api/include)
list(TRANSFORM tessera_public_include_directories PREPEND ${PROJECT_SOURCE_DIR}/)

add_subdirectory(tiles)
add_subdirectory(scheduler_cfg)
add_subdirectory(dag)
add_subdirectory(algorithms)
add_subdirectory(autotune)
if(TESSERA_BUILD_PROGRAMS OR TESSERA_BUILD_TESTS)
  # The programs find the GPU module beside the libraries: in this tree, once installed, and in the hardware check.
  file(RELATIVE_PATH libraries_from_programs ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  list(APPEND CMAKE_BUILD_RPATH $ORIGIN/../lib $ORIGIN/${libraries_from_programs})
  add_subdirectory(bench)
endif()
include(cmake/PrecompiledHeader.cmake)
tessera_use_standard_headers(tessera_tiles tessera_files tessera_market tessera_scheduler_cfg tessera_graphs tessera_dag
  tessera_dag_mpi tessera_gpu tessera_core tessera_accuracy tessera_fortran tessera_mpi_core tessera_search
  tessera_routine_tuner tessera_cluster_tuner tessera_command_line tessera_program autotune_program compare_program
  solve_program autotune-mpi_program compare-mpi_program)
include(cmake/Install.cmake)
if(PROJECT_IS_TOP_LEVEL)
  include(cmake/Package.cmake)
endif()
if(TESSERA_BUILD_TESTS)
  pkg_check_modules(lapacke REQUIRED IMPORTED_TARGET lapacke)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()
if(TESSERA_PYTHON)
  add_subdirectory(python python_package) # build/python is the virtual environment
endif()
