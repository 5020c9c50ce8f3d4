# The libraries, one tree of headers, and what find_package and pkg-config need.

include(CMakePackageConfigHelpers)
set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/tessera)

install(TARGETS tessera tessera_lapack tessera_autotune EXPORT tessera INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS tessera_standalone LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(FILES algorithms/lapack/tessera.jl DESTINATION ${CMAKE_INSTALL_LIBDIR})
foreach(directory IN LISTS tessera_public_include_directories ITEMS autotune/include)
  install(DIRECTORY ${directory}/tessera TYPE INCLUDE)
endforeach()
install(FILES LICENSE cmake/NOTICE TYPE DOC)

# Those of the libraries that the binaries hold. Further arguments go to `install`.
function(tessera_install_licenses directory)
  if(NOT TESSERA_SYSTEM_STARPU)
    install(FILES ${starpu_prefix}/src/starpu_build/COPYING.LGPL DESTINATION ${directory}/StarPU ${ARGN})
  endif()
  set(packages libtomlplusplus-dev libcli11-dev libboost-dev nlohmann-json3-dev)
  set(names toml++ CLI11 Boost.Math nlohmann/json)
  foreach(package name IN ZIP_LISTS packages names)
    install(FILES /usr/share/doc/${package}/copyright DESTINATION ${directory}/${name} OPTIONAL ${ARGN})
  endforeach()
endfunction()
tessera_install_licenses(${CMAKE_INSTALL_DOCDIR})

install(EXPORT tessera NAMESPACE tessera:: FILE tessera-targets.cmake DESTINATION ${package_directory})
install(FILES cmake/tessera-config.cmake DESTINATION ${package_directory})
write_basic_package_version_file(${PROJECT_BINARY_DIR}/tessera-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/tessera-config-version.cmake DESTINATION ${package_directory})

# Relative to the file itself, so that `cmake --install --prefix` and moving the tree both work.
file(RELATIVE_PATH headers_from_libraries ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
foreach(library tessera tessera_autotune)
  configure_file(${CMAKE_CURRENT_LIST_DIR}/tessera.pc.in ${library}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${library}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endforeach()

if(TESSERA_HAS_MPI)
  install(TARGETS tessera_mpi EXPORT tessera_mpi COMPONENT mpi INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(DIRECTORY algorithms/mpi/include/tessera TYPE INCLUDE COMPONENT mpi)
  install(EXPORT tessera_mpi NAMESPACE tessera:: FILE mpi.cmake DESTINATION ${package_directory} COMPONENT mpi)
endif()

# A staged or cross-compiled installation is for another machine than this one.
if(TESSERA_TUNE_ON_INSTALL AND TARGET autotune_program AND NOT CMAKE_CROSSCOMPILING)
  configure_file(${CMAKE_CURRENT_LIST_DIR}/TuneOnInstall.cmake.in TuneOnInstall.cmake @ONLY)
  install(SCRIPT ${PROJECT_BINARY_DIR}/TuneOnInstall.cmake)
endif()
