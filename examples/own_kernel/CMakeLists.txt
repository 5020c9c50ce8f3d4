# Also a project of its own, which needs only the installed tuner.
cmake_minimum_required(VERSION 4.4)
project(own_kernel LANGUAGES CXX)

if(NOT TARGET tessera::autotune)
  find_package(tessera REQUIRED COMPONENTS autotune)
endif()

add_executable(transpose transpose.cpp)
target_link_libraries(transpose PRIVATE tessera::autotune)
