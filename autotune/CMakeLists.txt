add_compile_options($<$<CONFIG:Release>:-O2>) # -O3 takes half as long again to compile, and the time goes to the kernels

# The public tuner. It knows nothing of Tessera's routines, kernels or runtime.
find_package(Boost CONFIG REQUIRED)
add_library(tessera_search OBJECT
  search/bayesian_optimization.cpp search/gaussian_process.cpp search/kernel_file.cpp search/local_search.cpp
  search/objective.cpp search/paired_comparison.cpp search/search.cpp search/search_state.cpp search/space.cpp
  search/statistics.cpp search/tuner.cpp search/worker_process.cpp)
target_include_directories(tessera_search PUBLIC include)
target_link_libraries(tessera_search PUBLIC tessera_scheduler_cfg tessera_files PRIVATE Boost::headers)

tessera_shared_library(tessera_autotune search)
add_library(tessera::autotune ALIAS tessera_autotune)
set_target_properties(tessera_autotune PROPERTIES EXPORT_NAME autotune)
target_compile_features(tessera_autotune PUBLIC cxx_std_20)
target_include_directories(tessera_autotune PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(tessera_autotune PRIVATE tessera_search)

if(NOT TESSERA_BUILD_PROGRAMS AND NOT TESSERA_BUILD_TESTS)
  return()
endif()

# The tuning of Tessera's own routines, on top of it.
add_library(tessera_routine_tuner STATIC
  candidates.cpp core_simulation.cpp graph_model.cpp reference_machine.cpp
  tuning_run.cpp benchmark_process.cpp node_candidates.cpp node_tuner.cpp
  cluster/model.cpp profile_store.cpp size_tuner.cpp validation.cpp)
target_link_libraries(tessera_routine_tuner PUBLIC tessera_search tessera_accuracy tessera_core)

if(TESSERA_HAS_MPI)
  add_library(tessera_cluster_tuner OBJECT cluster/tuner.cpp)
  target_link_libraries(tessera_cluster_tuner PUBLIC tessera_routine_tuner tessera_mpi_core)
endif()
