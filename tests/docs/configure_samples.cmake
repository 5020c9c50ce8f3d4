# Configures each CMake sample as a project with a target `app`, against a staged installation. Needs BUILD and COMPILER.
include(${CMAKE_CURRENT_LIST_DIR}/samples.cmake)

# FetchContent gets the installation too, since tests/package builds the fetched sources.
file(WRITE ${OUTPUT_DIRECTORY}/fetched/CMakeLists.txt "find_package(tessera REQUIRED GLOBAL)\n")
file(WRITE ${OUTPUT_DIRECTORY}/app.cpp "int main() {}\n")
check_command("the installation"
  ${CMAKE_COMMAND} -E env DESTDIR=${OUTPUT_DIRECTORY} ${CMAKE_COMMAND} --install ${BUILD} --prefix /prefix)

foreach(page IN LISTS pages)
  extract_samples(${page} "cmake")
  foreach(line IN LISTS sample_lines)
    file(WRITE ${OUTPUT_DIRECTORY}/CMakeLists.txt
      "cmake_minimum_required(VERSION 4.4)\nproject(sample CXX)\nadd_executable(app app.cpp)\n${sample_${line}}")
    check_command("${page}:${line}" ${CMAKE_COMMAND} -S . -B build -DCMAKE_CXX_COMPILER=${COMPILER}
      -DCMAKE_PREFIX_PATH=${OUTPUT_DIRECTORY}/prefix -DFETCHCONTENT_FULLY_DISCONNECTED=ON
      -DFETCHCONTENT_SOURCE_DIR_TESSERA=${OUTPUT_DIRECTORY}/fetched)
  endforeach()
endforeach()
