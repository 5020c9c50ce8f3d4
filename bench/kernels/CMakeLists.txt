# Case studies of the public tuner. They are not installed.
find_package(OpenMP COMPONENTS CXX)
find_package(Eigen3 NO_MODULE QUIET)
pkg_check_modules(openblas IMPORTED_TARGET openblas)
if(NOT OpenMP_CXX_FOUND OR NOT Eigen3_FOUND OR NOT openblas_FOUND)
  message(STATUS "bench/kernels is left out: it needs OpenMP, Eigen and OpenBLAS")
  return()
endif()

add_library(kernel_harness INTERFACE)
target_link_libraries(kernel_harness INTERFACE tessera::autotune tessera_command_line)

add_executable(spmv spmv.cpp block_size_selector.cpp block_matrix.cpp)
target_link_libraries(spmv PRIVATE kernel_harness tessera_market Eigen3::Eigen)

add_executable(stencil stencil.cpp strategy_comparison.cpp sweeps.cpp)
target_link_libraries(stencil PRIVATE kernel_harness OpenMP::OpenMP_CXX)

add_executable(fusion fusion.cpp fused_loops.cpp)
target_link_libraries(fusion PRIVATE kernel_harness OpenMP::OpenMP_CXX PkgConfig::openblas)
