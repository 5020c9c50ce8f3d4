# Open MPI's settings for a test machine: root may run it, and there may be more ranks than cores.
set(environment OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1
  PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_hwloc_base_binding_policy=none
  OPENBLAS_NUM_THREADS=1 CUDA_VISIBLE_DEVICES=)

function(add_mpi_test name)
  add_test(NAME "MPI: ${name}" COMMAND ${ARGN})
  set_tests_properties("MPI: ${name}" PROPERTIES LABELS mpi TIMEOUT 300 RUN_SERIAL ON ENVIRONMENT "${environment}")
endfunction()

add_executable(mpi_tests distributed_test.cpp failures_test.cpp main.cpp ../support/gpu_mode.cpp)
target_link_libraries(mpi_tests PRIVATE tessera_mpi_core tessera_core tessera_accuracy catch_runner ${TESSERA_SCALAPACK})
target_compile_options(mpi_tests PRIVATE -O1)

set(mpirun ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG})
foreach(ranks 1 2 3 4 6)
  add_mpi_test("the numerical suite on ${ranks} ranks" ${mpirun} ${ranks} $<TARGET_FILE:mpi_tests>)
endforeach()
add_mpi_test("a rank stores a bounded number of remote tile columns" ${mpirun} 4 $<TARGET_FILE:mpi_tests> memory)
add_mpi_test("the example" ${mpirun} 3 $<TARGET_FILE:distributed>)
add_mpi_test("the programs" ${CMAKE_COMMAND} "-DMPIRUN=${MPIEXEC_EXECUTABLE}" -DPROGRAMS=$<TARGET_FILE_DIR:compare_program>
  -DSCRATCH=${CMAKE_CURRENT_BINARY_DIR}/scratch -P ${CMAKE_CURRENT_SOURCE_DIR}/programs_test.cmake)

if(TESSERA_HAS_CUDA)
  list(APPEND environment EMULATED_GPUS=4
    LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/tests/gpu/emulator:${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
  add_dependencies(mpi_tests emulated_cuda tessera_gpu)
  set(with_gpus ${CMAKE_COMMAND} -E env TESSERA_GPUS=2 ${mpirun})
  add_mpi_test("the numerical suite on 2 ranks of 2 emulated GPUs" ${with_gpus} 2 $<TARGET_FILE:mpi_tests>)
  add_mpi_test("the numerical suite on 4 ranks that share 3 emulated GPUs"
    ${CMAKE_COMMAND} -E env EMULATED_GPUS=3 ${with_gpus} 4 $<TARGET_FILE:mpi_tests>)
  add_mpi_test("transfers, capped memory and failures on emulated GPUs" ${mpirun} 4 $<TARGET_FILE:mpi_tests> [emulator])
endif()
