# The Python package, from the objects of the libraries. The build tree has it in python_package/tessera.

set(package_directory ${CMAKE_CURRENT_BINARY_DIR}/tessera)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${package_directory})
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${package_directory})
set(CMAKE_INSTALL_RPATH $ORIGIN)
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
# Python, or a module that it has loaded, may bring an older libstdc++.
add_link_options(-static-libstdc++ LINKER:--as-needed)
# An older libgcc_s lacks the conversions from bfloat16 that std::format calls. The unwinder remains the shared one.
string(APPEND CMAKE_CXX_STANDARD_LIBRARIES " -lgcc")

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy OPTIONAL_COMPONENTS Development.SABIModule)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind 3.1 CONFIG REQUIRED)
add_compile_options($<$<CONFIG:Release>:-O2>)

# It holds the drop-in's routines too, so that a process has one thread pool.
nanobind_add_module(tessera_extension STABLE_ABI NOMINSIZE NOSTRIP PROTECT_STACK NB_SUPPRESS_WARNINGS NB_DOMAIN tessera
  bindings/module.cpp)
target_include_directories(tessera_extension SYSTEM PRIVATE ${Python_NumPy_INCLUDE_DIRS})
target_link_libraries(tessera_extension PRIVATE tessera_fortran tessera_core)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(tessera_extension PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete)
set_target_properties(tessera_extension PROPERTIES OUTPUT_NAME _tessera LINK_DEPENDS ${exports})

# The drop-in opens libtessera.so.0 in its own directory. Here that is an empty library that loads the extension.
file(CONFIGURE OUTPUT empty.c CONTENT "")
add_library(tessera_extension_loader MODULE ${CMAKE_CURRENT_BINARY_DIR}/empty.c)
target_link_libraries(tessera_extension_loader PRIVATE -L${package_directory}
  -Wl,--no-as-needed -l:$<TARGET_FILE_NAME:tessera_extension> -Wl,--as-needed)
set_target_properties(tessera_extension_loader PROPERTIES
  OUTPUT_NAME tessera SUFFIX .so.${PROJECT_VERSION_MAJOR} LINKER_LANGUAGE CXX)
add_dependencies(tessera_extension_loader tessera_extension)

add_executable(tessera_python_autotune $<TARGET_OBJECTS:autotune_program>)
target_link_libraries(tessera_python_autotune PRIVATE tessera_program)
set_target_properties(tessera_python_autotune PROPERTIES OUTPUT_NAME tessera-autotune)

set(binaries tessera_extension tessera_extension_loader tessera_python_autotune)
if(TESSERA_HAS_CUDA)
  add_library(tessera_python_gpu MODULE $<TARGET_OBJECTS:tessera_gpu>)
  target_link_libraries(tessera_python_gpu PRIVATE tessera_graphs tessera_cuda_kernels)
  target_link_options(tessera_python_gpu PRIVATE $<TARGET_PROPERTY:tessera_gpu,LINK_OPTIONS>)
  # PyPI's CUDA libraries, which CuPy and PyTorch use, come before the toolkit's.
  set_target_properties(tessera_python_gpu PROPERTIES OUTPUT_NAME ${tessera_gpu_module}
    INSTALL_RPATH $ORIGIN/../nvidia/cu${CUDAToolkit_VERSION_MAJOR}/lib INSTALL_RPATH_USE_LINK_PATH ON)
  list(APPEND binaries tessera_python_gpu)
endif()

# `python -m tessera info` reads the drop-in's version script.
set(drop_in_files ${package_directory}/libtessera_lapack.so ${package_directory}/exports.map)
add_custom_command(OUTPUT ${drop_in_files} DEPENDS tessera_lapack VERBATIM
  COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:tessera_lapack> ${package_directory}/libtessera_lapack.so
  COMMAND ${CMAKE_COMMAND} -E copy ${PROJECT_BINARY_DIR}/algorithms/exports.map ${package_directory})
add_custom_target(python_package ALL DEPENDS ${drop_in_files} ${binaries})

if(SKBUILD)
  install(TARGETS ${binaries} DESTINATION tessera COMPONENT python)
  install(FILES ${drop_in_files} DESTINATION tessera COMPONENT python)
  set(licenses ${SKBUILD_METADATA_DIR}/licenses)
  tessera_install_licenses(${licenses} COMPONENT python)
  file(GLOB nanobind_license ${nanobind_DIR}/../../nanobind-*.dist-info/licenses/LICENSE)
  install(FILES ${nanobind_license} DESTINATION ${licenses}/nanobind COMPONENT python)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/tessera tessera/*)
file(MAKE_DIRECTORY ${package_directory})
list(REMOVE_ITEM sources __pycache__)
foreach(source IN LISTS sources)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/tessera/${source} ${package_directory}/${source} SYMBOLIC)
endforeach()

if(NOT TESSERA_BUILD_TESTS)
  return()
endif()

# Further arguments are environment variables.
function(add_pytest name path)
  add_test(NAME ${name} COMMAND ${Python_EXECUTABLE} -m pytest --quiet -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/${path})
  set_tests_properties(${name} PROPERTIES LABELS python TIMEOUT 600 ENVIRONMENT
    "PYTHONPATH=${CMAKE_CURRENT_BINARY_DIR};PYTHONPYCACHEPREFIX=${CMAKE_CURRENT_BINARY_DIR}/bytecode;${ARGN}")
endfunction()

add_pytest("The Python package passes its tests" tests CUDA_VISIBLE_DEVICES=)
if(TESSERA_HAS_CUDA)
  add_pytest("Emulated GPU: the Python package" tests/test_device.py
    LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/tests/gpu/emulator EMULATED_GPUS=1 OPENBLAS_NUM_THREADS=1)
endif()

set(name "pip installs the Python package from a directory, a wheel and git")
add_test(NAME ${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/tests/check-installation ${Python_EXECUTABLE})
set_tests_properties(${name} PROPERTIES LABELS slow TIMEOUT 10800 ENVIRONMENT
  "CC=${CMAKE_C_COMPILER};CXX=${CMAKE_CXX_COMPILER};CMAKE_ARGS=-DTESSERA_STARPU_ARCHIVE=${starpu_archive}")
