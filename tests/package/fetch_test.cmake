# Builds and runs the example in a project that fetches the last commit with FetchContent.
# Needs BUILD, SOURCE, COMPILER and STARPU_ARCHIVE.

set(work_directory ${BUILD}/fetch-test)
file(REMOVE_RECURSE ${work_directory})
include(${CMAKE_CURRENT_LIST_DIR}/run_command.cmake)

run_command(git -C ${SOURCE} rev-parse HEAD OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE)
file(COPY ${SOURCE}/examples/solve_system.cpp DESTINATION ${work_directory})
file(WRITE ${work_directory}/CMakeLists.txt "
  cmake_minimum_required(VERSION 4.4)
  project(outside LANGUAGES CXX)
  include(FetchContent)
  FetchContent_Declare(tessera GIT_REPOSITORY file://${SOURCE} GIT_TAG ${commit})
  FetchContent_MakeAvailable(tessera)
  add_executable(app solve_system.cpp)
  target_link_libraries(app PRIVATE tessera::tessera)")
run_command(${CMAKE_COMMAND} -G Ninja -S ${work_directory} -B ${work_directory}/build -DCMAKE_CXX_COMPILER=${COMPILER} -DTESSERA_CUDA=OFF
  -DTESSERA_STARPU_ARCHIVE=${STARPU_ARCHIVE})
run_command(${CMAKE_COMMAND} --build ${work_directory}/build --target app)
run_command(${work_directory}/build/app)
