# Packs the tests, the programs and all the libraries that they need, except CUDA's and the C library.
# Needs PROGRAMS, MODULE (which may be empty), OPENBLAS and ARCHIVE.

set(name tessera-hardware-check)
cmake_path(GET ARCHIVE PARENT_PATH parent)
set(directory ${parent}/${name})
file(REMOVE_RECURSE ${directory})

file(GET_RUNTIME_DEPENDENCIES RESOLVED_DEPENDENCIES_VAR libraries
  EXECUTABLES ${PROGRAMS} MODULES ${MODULE} LIBRARIES ${OPENBLAS}
  PRE_EXCLUDE_REGEXES "^lib(cu|nv)" "^lib(c|m|dl|rt|pthread)\\.so" "^ld-")
file(COPY ${PROGRAMS} DESTINATION ${directory}/bin)
file(MAKE_DIRECTORY ${directory}/lib)
foreach(library IN LISTS libraries MODULE)
  cmake_path(GET library FILENAME file)
  file(COPY_FILE ${library} ${directory}/lib/${file})
endforeach()
file(COPY_FILE ${OPENBLAS} ${directory}/lib/libopenblas.so.0)
file(COPY_FILE ${CMAKE_CURRENT_LIST_DIR}/hardware-check ${directory}/run)

execute_process(COMMAND ${CMAKE_COMMAND} -E tar czf ${ARCHIVE} ${name} WORKING_DIRECTORY ${parent} COMMAND_ERROR_IS_FATAL ANY)
file(REMOVE_RECURSE ${directory})
file(SIZE ${ARCHIVE} bytes)
math(EXPR megabytes "${bytes} / 1000000 + 1")
message(STATUS "${ARCHIVE} has ${megabytes} MB. Unpack it on the other machine, and run ${name}/run")
