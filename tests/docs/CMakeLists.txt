# Every code sample of the README and of docs/ is compiled as it stands. See samples.cmake.
set(arguments -DSOURCE=${PROJECT_SOURCE_DIR} -DCOMPILER=${CMAKE_CXX_COMPILER} -DHAS_MPI=${TESSERA_HAS_MPI})

set(include_directories ${tessera_public_include_directories} ${PROJECT_SOURCE_DIR}/autotune/include)
if(TESSERA_HAS_MPI)
  list(APPEND include_directories ${PROJECT_SOURCE_DIR}/algorithms/mpi/include ${MPI_CXX_INCLUDE_DIRS})
endif()
find_program(TESSERA_GFORTRAN gfortran)
add_test(NAME "The docs' code samples compile" COMMAND ${CMAKE_COMMAND} ${arguments}
  -DOUTPUT_DIRECTORY=${CMAKE_CURRENT_BINARY_DIR}/code "-DINCLUDE_DIRECTORIES=${include_directories}"
  "-DDEFINITIONS=${MPI_CXX_COMPILE_DEFINITIONS}" -DFORTRAN_COMPILER=${TESSERA_GFORTRAN}
  -P ${CMAKE_CURRENT_SOURCE_DIR}/compile_samples.cmake)

if(NOT is_sanitized)
  add_test(NAME "The docs' CMake samples configure" COMMAND ${CMAKE_COMMAND} ${arguments}
    -DOUTPUT_DIRECTORY=${CMAKE_CURRENT_BINARY_DIR}/cmake -DBUILD=${PROJECT_BINARY_DIR}
    -P ${CMAKE_CURRENT_SOURCE_DIR}/configure_samples.cmake)
  set_tests_properties("The docs' CMake samples configure" PROPERTIES RESOURCE_LOCK installation)
endif()
