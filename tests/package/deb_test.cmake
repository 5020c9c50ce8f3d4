# Makes the Debian package, checks what it declares and holds, and runs it from where it is unpacked.
# Needs BUILD and SOURCE.

set(work_directory ${BUILD}/deb-test)
file(REMOVE_RECURSE ${work_directory})
include(${CMAKE_CURRENT_LIST_DIR}/run_command.cmake)

run_command(${CMAKE_CPACK_COMMAND} --config ${BUILD}/CPackConfig.cmake -B ${work_directory} -DCPACK_COMPONENTS_ALL=main)
file(GLOB package ${work_directory}/tessera_*.deb)
run_command(dpkg-deb --field ${package} Depends OUTPUT_VARIABLE depends)
foreach(expected libopenblas0 "libstdc..6 .>= (1[6-9]|[2-9][0-9])")
  if(NOT depends MATCHES "${expected}" OR depends MATCHES "cuda|cublas|mpi")
    message(FATAL_ERROR "The package should depend on ${expected}, and on neither CUDA nor MPI: ${depends}")
  endif()
endforeach()

run_command(dpkg-deb --extract ${package} ${work_directory}/unpacked)
file(GLOB_RECURSE profiles ${work_directory}/unpacked/profile.toml)
if(profiles)
  message(FATAL_ERROR "The package holds the profile of the machine that built it")
endif()
run_command(${work_directory}/unpacked/usr/bin/tessera-solve ${SOURCE}/examples/beam.mtx)
