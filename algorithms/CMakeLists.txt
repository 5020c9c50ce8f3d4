# Everything up to the public API, for the shared library, and for the programs and tests that use internals.
add_library(tessera_core OBJECT
  api/band.cpp api/batched.cpp api/blas.cpp api/device.cpp api/device_factorizations.cpp api/disk.cpp api/factorizations.cpp
  api/fill.cpp api/format.cpp api/lapack.cpp api/least_squares.cpp api/qr.cpp api/queue.cpp api/resources.cpp api/solve.cpp
  band/band.cpp band/band_solver.cpp band/tridiagonal.cpp pivoted_cholesky.cpp routines/steps.cpp
  qr/drivers.cpp qr/pivoted_qr.cpp qr/row_reduction.cpp qr/tile_qr.cpp
  dispatch/call.cpp dispatch/dispatcher.cpp dispatch/plan_selection.cpp dispatch/shared_loop.cpp
  solvers/batch.cpp solvers/cholesky_update.cpp
  solvers/equilibration.cpp solvers/gpu_mixed.cpp solvers/mixed.cpp solvers/refinement.cpp)
# A vector load of sizes that were just stored one by one stalls, which is a quarter of a tiny call.
set_source_files_properties(api/lapack.cpp dispatch/call.cpp lapack/fortran.cpp PROPERTIES COMPILE_OPTIONS -fno-tree-slp-vectorize)
target_include_directories(tessera_core PUBLIC api/include)
target_link_libraries(tessera_core PUBLIC tessera_dag)

if(TESSERA_HAS_CUDA)
  target_sources(tessera_gpu PRIVATE
    gpu/blocked_factorization.cpp gpu/device_call.cpp gpu/device_operations.cpp gpu/host_call.cpp
    gpu/mixed_call.cpp gpu/vendor_computation.cpp)
endif()

add_library(tessera_accuracy STATIC accuracy/band_residual.cpp accuracy/qr_residual.cpp accuracy/residual.cpp)
target_link_libraries(tessera_accuracy PUBLIC tessera_scheduler_cfg)
target_include_directories(tessera_accuracy PRIVATE api/include)

# A library that exports only what `exports.map` in `directory` names. It stays loaded, as its threads do.
function(tessera_shared_library target directory)
  cmake_path(ABSOLUTE_PATH directory)
  set(exports ${directory}/exports.map)
  add_library(${target} SHARED ${ARGN})
  add_library(tessera::${target} ALIAS ${target})
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete LINKER:--as-needed)
  set_target_properties(${target} PROPERTIES
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} LINK_DEPENDS ${exports}
    # CMake would pad the build's path with empty entries, which the loader interprets as the working directory.
    INSTALL_RPATH $ORIGIN INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
endfunction()

# One with the C++ API.
function(tessera_cpp_library target)
  tessera_shared_library(${target} api ${ARGN})
  target_link_libraries(${target} PRIVATE tessera_core)
  if(TESSERA_HAS_CUDA)
    add_dependencies(${target} tessera_gpu)
  endif()
  target_compile_features(${target} PUBLIC cxx_std_20)
  foreach(directory IN LISTS tessera_public_include_directories)
    target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${directory}>)
  endforeach()
endfunction()

add_library(tessera_fortran OBJECT lapack/blas.cpp lapack/column_routines.cpp lapack/fortran.cpp)
target_link_libraries(tessera_fortran PUBLIC tessera_core)
tessera_cpp_library(tessera $<TARGET_OBJECTS:tessera_fortran>)

# The drop-in's routines with a hidden C++ runtime, for a host that has loaded an older one. No exception leaves it.
# libtessera keeps the shared runtime, since its callers catch its exceptions and may replace operator new.
set(standalone_exports ${CMAKE_CURRENT_SOURCE_DIR}/lapack/standalone.map)
add_library(tessera_standalone MODULE)
target_link_libraries(tessera_standalone PRIVATE tessera_fortran tessera_core)
# An older libgcc_s lacks the conversions from bfloat16 that std::format calls. The unwinder remains the shared one.
string(APPEND CMAKE_CXX_STANDARD_LIBRARIES " -lgcc")
target_link_options(tessera_standalone PRIVATE -static-libstdc++
  LINKER:--version-script=${standalone_exports} LINKER:-z,nodelete LINKER:--as-needed)
set_target_properties(tessera_standalone PROPERTIES OUTPUT_NAME tessera_standalone-${PROJECT_VERSION}
  LINK_DEPENDS ${standalone_exports} INSTALL_RPATH $ORIGIN INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)

if(TESSERA_HAS_MPI)
  add_library(tessera_mpi_core OBJECT mpi/collective.cpp mpi/grid_for.cpp mpi/least_squares.cpp mpi/matrix.cpp
    mpi/rank_plan.cpp mpi/routines.cpp)
  target_include_directories(tessera_mpi_core PUBLIC mpi/include)
  target_link_libraries(tessera_mpi_core PUBLIC tessera_core tessera_dag_mpi)
  target_sources(tessera_mpi_core INTERFACE $<TARGET_OBJECTS:tessera_dag_mpi>)

  # StarPU-MPI calls StarPU's internals, so this holds all that libtessera does.
  tessera_cpp_library(tessera_mpi)
  add_library(tessera::mpi ALIAS tessera_mpi)
  set_target_properties(tessera_mpi PROPERTIES EXPORT_NAME mpi)
  target_include_directories(tessera_mpi PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/mpi/include>)
  target_link_libraries(tessera_mpi PRIVATE tessera_mpi_core PUBLIC MPI::MPI_CXX)
endif()

add_custom_command(OUTPUT exports.map DEPENDS lapack/exports.map.in lapack/exports.def lapack/blas_exports.def VERBATIM
  COMMAND ${CMAKE_CXX_COMPILER} -E -P -x c++ ${CMAKE_CURRENT_SOURCE_DIR}/lapack/exports.map.in -o exports.map)
tessera_shared_library(tessera_lapack ${CMAKE_CURRENT_BINARY_DIR}
  lapack/blas_exports.cpp lapack/exported_symbol.cpp lapack/exports.cpp lapack/host.cpp exports.map)
configure_file(lapack/tessera.jl ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/tessera.jl COPYONLY)
add_dependencies(tessera_lapack tessera tessera_standalone)
target_compile_definitions(tessera_lapack PRIVATE TESSERA_LIBRARY_NAME="$<TARGET_SONAME_FILE_NAME:tessera>"
  TESSERA_STANDALONE_NAME="$<TARGET_FILE_NAME:tessera_standalone>")
# A host's xerbla_ may throw through it, and the unblocked routines must not need libm.
target_compile_options(tessera_lapack PRIVATE -fno-exceptions -funwind-tables -fno-math-errno)
# The library needs only libc, but the compiler may call its runtime library for assertions and complex arithmetic.
target_link_options(tessera_lapack PRIVATE -static-libstdc++ -static-libgcc)
target_include_directories(tessera_lapack PRIVATE ${tessera_public_include_directories})
target_link_libraries(tessera_lapack PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
