# Defines `starpu_build`, which downloads StarPU and installs it statically in `starpu_prefix`.

# Debian's archives are upstream's releases less some non-free documentation. Debian deletes a version from unstable
# when the next arrives, so the version in its stable release is the fallback.
set(starpu_version 1.4.10)
set(starpu_fallback_version 1.4.7)
set(starpu_pinned_sha256
  6b3bb9ec0d79f937882148b2da09ae6cb0ad4d1e83a104be45723dd70eba99c3 # Debian's 1.4.10
  3e310ee8742307fec981ca0d83f14a974507f47f5ba589041c9aaf6d0b93b250 # Debian's 1.4.7
  1eb3df551089153fe6e0b172ad95118434b4a81ea9eaa5a2c38725d0db53b13e) # upstream's 1.4.7

# The machine's own package mirrors come first: they are fast, and often the only reachable hosts.
function(get_starpu_source_urls result)
  execute_process(
    COMMAND apt-get indextargets --format "$(REPO_URI)" "Origin: Debian"
    OUTPUT_VARIABLE index_targets ERROR_QUIET)
  string(REGEX MATCHALL "https?://[^\n]+" mirrors "${index_targets}")
  list(REMOVE_DUPLICATES mirrors)
  foreach(version IN ITEMS ${starpu_version} ${starpu_fallback_version})
    list(TRANSFORM mirrors APPEND "pool/main/s/starpu/starpu_${version}+dfsg.orig.tar.gz" OUTPUT_VARIABLE version_urls)
    list(APPEND urls ${version_urls})
  endforeach()
  list(APPEND urls
    "https://files.inria.fr/starpu/starpu-${starpu_fallback_version}/starpu-${starpu_fallback_version}.tar.gz")
  set(${result} ${urls} PARENT_SCOPE)
endfunction()

function(download_starpu archive)
  get_starpu_source_urls(urls)
  foreach(url IN LISTS urls)
    file(DOWNLOAD ${url} ${archive}.part INACTIVITY_TIMEOUT 30 TLS_VERIFY ON STATUS status)
    file(SHA256 ${archive}.part sha256)
    if(sha256 IN_LIST starpu_pinned_sha256)
      file(RENAME ${archive}.part ${archive})
      cmake_path(GET url FILENAME file_name)
      message(STATUS "Downloaded ${file_name}")
      return()
    endif()
    list(GET status 1 cause)
    string(APPEND failures "\n  ${url}: ${cause}, SHA-256 ${sha256}")
  endforeach()
  message(FATAL_ERROR
    "No source gave a pinned StarPU archive:${failures}\n"
    "Pass -DTESSERA_STARPU_ARCHIVE=FILE or -DTESSERA_SYSTEM_STARPU=ON.")
endfunction()

set(starpu_archive ${TESSERA_STARPU_ARCHIVE})
if(NOT starpu_archive)
  set(starpu_archive ${starpu_prefix}/starpu-${starpu_version}.tar.gz)
  if(NOT EXISTS ${starpu_archive})
    download_starpu(${starpu_archive})
  endif()
endif()

if(NOT EXISTS ${starpu_archive})
  message(FATAL_ERROR "TESSERA_STARPU_ARCHIVE names ${starpu_archive}, which does not exist.")
endif()
file(SHA256 ${starpu_archive} starpu_sha256)

set(starpu_unused_parts
  fortran build-examples build-tests build-doc starpupy starpufft socl hip max-fpga openmp glpk papi fxt gdb
  opencl prof-tool valgrind dependency-tracking shared)
list(TRANSFORM starpu_unused_parts PREPEND --disable-)
if(CMAKE_CROSSCOMPILING)
  set(starpu_host --host=${CMAKE_LIBRARY_ARCHITECTURE})
endif()

include(ExternalProject)
find_program(TESSERA_MAKE NAMES gmake make REQUIRED)
cmake_host_system_information(RESULT build_core_count QUERY NUMBER_OF_LOGICAL_CORES)
set(starpu_overrides ${CMAKE_CURRENT_LIST_DIR}/starpu_overrides.h)

set(starpu_mpi_flags --disable-mpi)
if(TESSERA_HAS_MPI)
  set(starpu_mpi_flags --enable-mpi --with-mpicc=${MPI_C_COMPILER})
  set(starpu_install_mpi
    COMMAND ${TESSERA_MAKE} -C mpi/src -j${build_core_count} install
    COMMAND ${TESSERA_MAKE} -C mpi install-versincludeHEADERS)
endif()
ExternalProject_Add(starpu_build
  PREFIX ${starpu_prefix}
  URL ${starpu_archive} URL_HASH SHA256=${starpu_sha256}
  DOWNLOAD_EXTRACT_TIMESTAMP ON # or make runs autoreconf
  # StarPU-MPI polls without a pause, which would take half of a worker's core (see dag/starpu/mpi_progress.cpp).
  PATCH_COMMAND sed -i "s/STARPU_VALGRIND_YIELD()/tessera_between_polls()/" mpi/src/mpi/starpu_mpi_mpi.c
  CONFIGURE_COMMAND <SOURCE_DIR>/configure --prefix=<INSTALL_DIR> --libdir=<INSTALL_DIR>/lib ${starpu_host}
    ${starpu_unused_parts} --enable-static --with-pic --enable-blas-lib=none --enable-fast
    --without-hwloc # Tessera places the workers. StarPU's own scan reads PCI devices and X displays, for 40 ms.
    --enable-maxnumanodes=1 --disable-cuda ${starpu_mpi_flags} --enable-maxcpus=256
    --enable-maxnodes=2 # The memory and a disk. A handle's cost grows with the nodes.
    CC=${CMAKE_C_COMPILER} CXX=${CMAKE_CXX_COMPILER}
    "CFLAGS=-std=gnu17 -O2 -g0 -include ${starpu_overrides}" # it does not compile as C23
  # Without dependency tracking, make would keep the objects of an earlier configuration.
  COMMAND find <BINARY_DIR> -name *.lo -delete
  BUILD_COMMAND ${TESSERA_MAKE} -C src -j${build_core_count}
  INSTALL_COMMAND ${TESSERA_MAKE} -C src install
  COMMAND ${TESSERA_MAKE} install-versincludeHEADERS install-nodist_versincludeHEADERS
  ${starpu_install_mpi}
  BUILD_BYPRODUCTS ${starpu_library} ${starpu_mpi_library}
  LOG_CONFIGURE ON LOG_BUILD ON LOG_INSTALL ON LOG_OUTPUT_ON_FAILURE ON)
