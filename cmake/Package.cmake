# `cpack` makes a Debian package. The GPU module and the parts for MPI get their own, so that it needs neither.

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Tessera developers")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION math)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON) # and with them the call to ldconfig
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")

set(CPACK_DEBIAN_MAIN_PACKAGE_NAME tessera)
set(CPACK_DEBIAN_MAIN_DESCRIPTION "The libraries, their headers and the programs.")
# dpkg-shlibdeps cannot see OpenBLAS, which is opened at run time, and knows only the system compiler's libstdc++.
string(REGEX MATCH "^[0-9]+" gcc_major_version ${CMAKE_CXX_COMPILER_VERSION})
set(CPACK_DEBIAN_MAIN_PACKAGE_DEPENDS "libopenblas0, libstdc++6 (>= ${gcc_major_version})")
set(CPACK_DEBIAN_GPU_DESCRIPTION "The module for NVIDIA GPUs. It needs the CUDA ${CUDAToolkit_VERSION_MAJOR} libraries.")
set(CPACK_DEBIAN_GPU_PACKAGE_DEPENDS "tessera (= ${PROJECT_VERSION})")
set(CPACK_DEBIAN_GPU_PACKAGE_SHLIBDEPS OFF) # CUDA seldom comes from a package
set(CPACK_DEBIAN_MPI_DESCRIPTION "The library and the programs for MPI.")
set(CPACK_DEBIAN_MPI_PACKAGE_DEPENDS "tessera (= ${PROJECT_VERSION})")
include(CPack)
