# Installs into a scratch prefix, and builds and runs the example against it by find_package and by pkg-config.
# Checks when the installation tunes, and that the library finds the result.
# Needs BUILD, SOURCE, LIBDIR, COMPILER and TUNES.

set(scratch ${BUILD}/install-test)
set(prefix ${scratch}/prefix)
file(REMOVE_RECURSE ${scratch})
macro(run)
  execute_process(COMMAND ${ARGV} COMMAND_ERROR_IS_FATAL ANY)
endmacro()

set(ENV{XDG_CONFIG_HOME} ${scratch}/nothing)
unset(ENV{TESSERA_PROFILE})

set(ENV{TESSERA_TUNE_BUDGET} 3)
run(${CMAKE_COMMAND} -E env DESTDIR=${scratch}/staged ${CMAKE_COMMAND} --install ${BUILD} --prefix ${prefix})
file(GLOB_RECURSE profiles ${scratch}/profile.toml)
if(profiles)
  message(FATAL_ERROR "A staged installation was tuned: ${profiles}")
endif()
run(${CMAKE_COMMAND} -E env TESSERA_TUNE_BUDGET=fails ${CMAKE_COMMAND} --install ${BUILD} --prefix ${prefix})
run(${CMAKE_COMMAND} --install ${BUILD} --prefix ${prefix})
file(GLOB_RECURSE profiles ${prefix}/profile.toml)
if(TUNES AND NOT profiles OR profiles AND NOT TUNES)
  message(FATAL_ERROR "TESSERA_TUNE_ON_INSTALL is ${TUNES}, but the profiles are: ${profiles}")
endif()
run(${prefix}/bin/tessera-solve ${SOURCE}/examples/beam.mtx)
run(${prefix}/bin/tessera-compare --version)

run(${CMAKE_COMMAND} -S ${SOURCE}/examples -B ${scratch}/examples -DCMAKE_PREFIX_PATH=${prefix} -DCMAKE_CXX_COMPILER=${COMPILER})
run(${CMAKE_COMMAND} --build ${scratch}/examples)
run(${prefix}/bin/tessera-autotune --site --routines dgesv --sizes 3)
run(${CMAKE_COMMAND} -E env TESSERA_VERBOSE=1 ${scratch}/examples/solve_system ERROR_VARIABLE report)
if(NOT report MATCHES "dgesv n=3 [^\n]*source=profile")
  message(FATAL_ERROR "The installed library did not use the installed profile:\n${report}")
endif()

set(ENV{PKG_CONFIG_PATH} ${prefix}/${LIBDIR}/pkgconfig)
run(pkg-config --cflags --libs tessera OUTPUT_VARIABLE flags)
separate_arguments(flags UNIX_COMMAND "${flags}")
run(${COMPILER} -std=c++20 ${SOURCE}/examples/solve_system.cpp ${flags} -Wl,-rpath,${prefix}/${LIBDIR} -o ${scratch}/plain)
run(${scratch}/plain)
