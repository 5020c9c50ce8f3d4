# One library that replaces CUDA's three, under their names, in its own directory. The tests put that directory on the
# loader's path, so they run the module that is installed.
set(emulator_directory ${CMAKE_CURRENT_BINARY_DIR}/emulator)
math(EXPR cusolver_major "${CUDAToolkit_VERSION_MAJOR} - 1")
configure_file(emulator/exports.map.in exports.map @ONLY)
add_library(gpu_timeline OBJECT emulator/costs.cpp emulator/timeline.cpp)
add_library(emulated_cuda MODULE emulator/cublas.cpp emulator/cusolver.cpp emulator/device.cpp emulator/runtime.cpp)
target_include_directories(emulated_cuda SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(emulated_cuda PRIVATE gpu_timeline ${CMAKE_DL_LIBS})
target_link_options(emulated_cuda PRIVATE LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports.map)
set_target_properties(emulated_cuda PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${emulator_directory} CXX_VISIBILITY_PRESET default)
file(MAKE_DIRECTORY ${emulator_directory})
foreach(name cudart.so.${CUDAToolkit_VERSION_MAJOR} cublas.so.${CUDAToolkit_VERSION_MAJOR} cusolver.so.${cusolver_major})
  file(CREATE_LINK libemulated_cuda.so ${emulator_directory}/lib${name} SYMBOLIC)
endforeach()

target_sources(tessera_tests PRIVATE any_gpu_test.cpp device_test.cpp emulator_test.cpp mixed_test.cpp prediction.cpp
  programs_test.cpp qr_test.cpp recovery_test.cpp resident_test.cpp speed_report.cpp task_graph_replay.cpp timing_test.cpp)
target_link_libraries(tessera_tests PRIVATE gpu_timeline)
target_include_directories(tessera_tests SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
add_dependencies(tessera_tests emulated_cuda)

function(add_gpu_test name selection)
  add_test(NAME "Emulated GPU: ${name}" COMMAND tessera_tests ${selection})
  set_tests_properties("Emulated GPU: ${name}" PROPERTIES LABELS gpu TIMEOUT 600
    ENVIRONMENT "LD_LIBRARY_PATH=${emulator_directory};EMULATED_GPUS=2;OPENBLAS_NUM_THREADS=1;${ARGN}")
endfunction()

foreach(mode alone cusolver failures)
  add_gpu_test("the numerical suite, ${mode}" [numerical] TESSERA_TEST_GPUS=${mode})
endforeach()
# These slow modes differ only in how tiles are placed and moved, so the smallest and the largest scalar cover them.
foreach(mode with-cpus two-devices capped device)
  add_gpu_test("the numerical suite, ${mode}" "*float[numerical],*<double>[numerical],[numerical]~* - *"
    TESSERA_TEST_GPUS=${mode})
endforeach()
add_gpu_test("the tests for any GPU" [gpu],[gpu-speed])
add_gpu_test("transfers, failures and missing devices" [emulator])
add_gpu_test("recovery from a failure at any point" [emulator-recovery])
add_gpu_test("the virtual clock" [emulator-clock])
add_gpu_test("the programs" [emulator-programs])
