# Defines the target `tessera_starpu`: a private static StarPU by default, or the system's.
# With MPI it also sets `starpu_mpi_archive`.

set(TESSERA_STARPU_ARCHIVE "" CACHE FILEPATH "A local StarPU 1.4 source archive to build instead of a download")

if(TESSERA_SYSTEM_STARPU)
  add_library(tessera_starpu INTERFACE)
  pkg_check_modules(starpu REQUIRED IMPORTED_TARGET starpu-1.4)
  target_link_libraries(tessera_starpu INTERFACE PkgConfig::starpu)
  if(NOT EXISTS ${starpu_PREFIX}/share/starpu/perfmodels/sampling)
    message(WARNING "This StarPU prints a warning each time it starts, unless you create the empty directory "
      "${starpu_PREFIX}/share/starpu/perfmodels/sampling.")
  endif()
  return()
endif()

set(starpu_prefix ${PROJECT_BINARY_DIR}/starpu)
if(TESSERA_PREBUILT)
  set(starpu_prefix ${TESSERA_PREBUILT}/starpu)
endif()
set(starpu_library ${starpu_prefix}/lib/libstarpu-1.4.a)
if(TESSERA_HAS_MPI)
  set(starpu_mpi_library ${starpu_prefix}/lib/libstarpumpi-1.4.a)
endif()
if(NOT TESSERA_PREBUILT)
  include(${CMAKE_CURRENT_LIST_DIR}/BuildStarPU.cmake)
  set(starpu_build starpu_build)
endif()

# A copy of `archive` that allocates through dag/starpu/memory_reserve.cpp. Unlike the linker's --wrap, this does not
# affect the other objects of a link.
function(redirect_starpu_allocator result archive)
  set(functions malloc calloc realloc strdup free)
  list(TRANSFORM functions REPLACE ".+" "--redefine-sym=\\0=tessera_starpu_\\0" OUTPUT_VARIABLE renames)
  set(copy ${PROJECT_BINARY_DIR}/${result}.a)
  add_custom_command(OUTPUT ${copy} COMMAND ${CMAKE_OBJCOPY} ${renames} ${archive} ${copy}
    DEPENDS ${archive} ${starpu_build} VERBATIM)
  set(${result} ${copy} PARENT_SCOPE)
endfunction()

redirect_starpu_allocator(starpu_redirected_library ${starpu_library})
if(TESSERA_HAS_MPI)
  redirect_starpu_allocator(starpu_mpi_archive ${starpu_mpi_library})
endif()
add_custom_target(starpu_redirected DEPENDS ${starpu_redirected_library} ${starpu_mpi_archive})

set(starpu_headers ${starpu_prefix}/include/starpu/1.4)
file(MAKE_DIRECTORY ${starpu_headers})
add_library(tessera_starpu INTERFACE)
add_library(tessera_starpu_archive INTERFACE) # unmodified, for a test host that runs its own StarPU
target_link_libraries(tessera_starpu INTERFACE ${starpu_redirected_library})
target_link_libraries(tessera_starpu_archive INTERFACE ${starpu_library})
foreach(target IN ITEMS tessera_starpu tessera_starpu_archive)
  add_dependencies(${target} starpu_redirected)
  target_include_directories(${target} SYSTEM INTERFACE ${starpu_headers})
  target_link_libraries(${target} INTERFACE Threads::Threads ${CMAKE_DL_LIBS} m rt)
endforeach()

target_compile_definitions(tessera_starpu INTERFACE TESSERA_PRIVATE_STARPU)
# dag/starpu/instance.cpp replaces these, so that StarPU starts without the host's environment or file system.
target_link_options(tessera_starpu INTERFACE LINKER:--wrap=getenv
  LINKER:--wrap=_starpu_load_bus_performance_files LINKER:--wrap=_starpu_create_bus_sampling_directory_if_needed)
