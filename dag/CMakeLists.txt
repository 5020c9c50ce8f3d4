add_library(tessera_graphs STATIC executor.cpp recorder.cpp cluster/transfer_planner.cpp cluster/grid.cpp
  gpu/placement.cpp gpu/routed_graph.cpp gpu/router.cpp)
target_link_libraries(tessera_graphs PUBLIC tessera_scheduler_cfg)

add_library(tessera_dag STATIC starpu/executor.cpp starpu/gpu_executor.cpp starpu/instance.cpp starpu/memory_reserve.cpp
  starpu/runtime.cpp starpu/task_scheduler.cpp starpu/thread_pool.cpp static/executor.cpp static/task_lanes.cpp)
target_link_libraries(tessera_dag PUBLIC tessera_graphs PRIVATE tessera_starpu)

if(TESSERA_HAS_MPI)
  # Objects, since StarPU-MPI's archive calls back into them.
  add_library(tessera_dag_mpi OBJECT starpu/mpi_executor.cpp starpu/mpi_progress.cpp)
  target_link_libraries(tessera_dag_mpi PUBLIC tessera_dag ${starpu_mpi_archive} tessera_starpu MPI::MPI_CXX)
endif()

if(TESSERA_HAS_CUDA)
  add_library(tessera_gpu MODULE gpu/device_context.cpp gpu/stream_scheduler.cpp)
  target_link_libraries(tessera_gpu PRIVATE tessera_graphs tessera_cuda_kernels)
  target_link_options(tessera_gpu PRIVATE
    LINKER:--exclude-libs,ALL LINKER:-z,nodelete LINKER:-z,defs LINKER:--as-needed LINKER:--enable-new-dtags)
  set_target_properties(tessera_gpu PROPERTIES
    OUTPUT_NAME ${tessera_gpu_module} INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
  install(TARGETS tessera_gpu LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT gpu)
endif()
