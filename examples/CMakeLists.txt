# Also a project of its own, which builds against an installed Tessera.
cmake_minimum_required(VERSION 4.4)
project(tessera_examples LANGUAGES CXX)

if(NOT TARGET tessera::tessera)
  find_package(tessera REQUIRED OPTIONAL_COMPONENTS mpi)
endif()

foreach(example solve_system gaussian_process kkt)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE tessera::tessera)
endforeach()

if(TARGET tessera::mpi)
  add_executable(distributed distributed.cpp)
  target_link_libraries(distributed PRIVATE tessera::mpi)
endif()

add_subdirectory(own_kernel)
