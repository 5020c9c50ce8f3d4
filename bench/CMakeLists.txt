find_package(CLI11 2 REQUIRED)
find_package(nlohmann_json 3 REQUIRED)

# Before the option below, since they hold kernels.
add_subdirectory(kernels)

# CLI11 is slow to optimize. All that these programs time is in the libraries.
add_compile_options($<$<CONFIG:Release>:-O2>)

add_library(tessera_command_line STATIC command_line.cpp)
target_compile_definitions(tessera_command_line PRIVATE TESSERA_VERSION="${PROJECT_VERSION}")
target_link_libraries(tessera_command_line PUBLIC tessera_scheduler_cfg CLI11::CLI11)

add_library(tessera_program STATIC output_files.cpp program.cpp sizes.cpp tuner_flags.cpp)
target_link_libraries(tessera_program PUBLIC tessera_routine_tuner tessera_command_line tessera_market)
if(TESSERA_HAS_CUDA)
  add_dependencies(tessera_program tessera_gpu)
endif()

# Builds as bench/NAME, and installs as tessera-NAME.
function(tessera_add_program name)
  add_executable(${name}_program ${name}.cpp ${ARGN})
  set_target_properties(${name}_program PROPERTIES OUTPUT_NAME ${name})
  target_link_libraries(${name}_program PRIVATE tessera_program)
  string(REGEX MATCH mpi component ${name})
  if(NOT component)
    set(component main)
  endif()
  install(PROGRAMS $<TARGET_FILE:${name}_program> TYPE BIN RENAME tessera-${name} COMPONENT ${component})
endfunction()

tessera_add_program(autotune)
tessera_add_program(compare backend_comparison.cpp comparison_report.cpp html_report.cpp out_of_core.cpp plot.cpp
  prediction.cpp shape_sweep.cpp trace_export.cpp)
target_link_libraries(compare_program PRIVATE nlohmann_json::nlohmann_json)
tessera_add_program(solve)
add_custom_target(programs DEPENDS autotune_program compare_program solve_program)

if(TESSERA_HAS_MPI)
  tessera_add_program(autotune-mpi)
  target_link_libraries(autotune-mpi_program PRIVATE tessera_cluster_tuner tessera_mpi_core)
  add_dependencies(programs autotune-mpi_program tessera_mpi)
  if(TESSERA_SCALAPACK)
    tessera_add_program(compare-mpi)
    target_link_libraries(compare-mpi_program PRIVATE tessera_mpi_core ${TESSERA_SCALAPACK})
    add_dependencies(programs compare-mpi_program)
  endif()
endif()
