add_library(tessera_highway INTERFACE)
target_link_libraries(tessera_highway INTERFACE PkgConfig::highway)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  # Every such CPU has NEON with FMA, so there is nothing to dispatch. Highway marks its functions +crypto, and GCC
  # inlines them into implicit constructors only if all code is. No such instruction is emitted.
  target_compile_definitions(tessera_highway INTERFACE HWY_COMPILE_ONLY_STATIC)
  target_compile_options(tessera_highway INTERFACE -march=armv8-a+crypto)
endif()

add_library(tessera_tiles STATIC
  disk_file.cpp format.cpp matrix.cpp thread.cpp workspace.cpp
  cpu/instruction_set.cpp cpu/row_swaps.cpp cuda/module.cpp host_threads.cpp vendor/lapack.cpp)
set(kernel_options -O2 -fno-math-errno -ffp-contract=fast) # they are unrolled by hand, and unusably slow at -O0
set(further_kernels cpu/band_kernels.cpp cpu/batch_kernels.cpp cpu/householder_kernels.cpp)
set_source_files_properties(${further_kernels} PROPERTIES COMPILE_OPTIONS "${kernel_options}" SKIP_PRECOMPILE_HEADERS ON)
set_property(SOURCE cpu/batch_kernels.cpp APPEND PROPERTY COMPILE_OPTIONS -fpeel-loops)
set_source_files_properties(cuda/module.cpp PROPERTIES COMPILE_DEFINITIONS
  "TESSERA_GPU_MODULE=\"$<$<BOOL:${TESSERA_HAS_CUDA}>:lib${tessera_gpu_module}.so>\"")
target_include_directories(tessera_tiles PUBLIC include)
target_link_libraries(tessera_tiles PUBLIC tessera_highway Threads::Threads ${CMAKE_DL_LIBS})

# Output files, for the tuners and the programs.
add_library(tessera_files STATIC atomic_file.cpp shared_file.cpp write_lock.cpp)
target_link_libraries(tessera_files PUBLIC tessera_tiles)

# Only the programs read Matrix Market files, so the libraries need no decompressor.
if(TESSERA_BUILD_PROGRAMS OR TESSERA_BUILD_TESTS)
  find_package(BZip2 REQUIRED)
  find_package(ZLIB REQUIRED)
  add_library(tessera_market STATIC matrix_market/input_file.cpp matrix_market/reader.cpp matrix_market/scanner.cpp)
  target_link_libraries(tessera_market PUBLIC tessera_files PRIVATE BZip2::BZip2 ZLIB::ZLIB)
endif()

# One object for each scalar, so that they compile in parallel.
set(letters s d c z)
set(scalars float double std::complex<float> std::complex<double>)
foreach(letter scalar IN ZIP_LISTS letters scalars)
  add_library(tessera_kernels_${letter} OBJECT EXCLUDE_FROM_ALL cpu/kernels.cpp)
  target_include_directories(tessera_kernels_${letter} PRIVATE include)
  target_link_libraries(tessera_kernels_${letter} PRIVATE tessera_highway)
  target_compile_definitions(tessera_kernels_${letter} PRIVATE "TESSERA_SCALAR=${scalar}")
  target_compile_options(tessera_kernels_${letter} PRIVATE ${kernel_options})
  if(NOT TESSERA_PREBUILT)
    target_sources(tessera_tiles PRIVATE $<TARGET_OBJECTS:tessera_kernels_${letter}>)
  endif()
endforeach()
if(TESSERA_PREBUILT) # it comes later in a link, so only its kernels are taken
  target_link_libraries(tessera_tiles PUBLIC ${TESSERA_PREBUILT}/tiles/libtessera_tiles.a PkgConfig::highway)
else()
  target_sources(tessera_tiles PRIVATE ${further_kernels})
endif()
set_target_properties(tessera_kernels_s tessera_kernels_c PROPERTIES EXPORT_COMPILE_COMMANDS OFF) # two are enough to lint

if(TESSERA_HAS_CUDA)
  # Code for each major architecture, and PTX for later ones. The host's compiler never sees it.
  add_custom_command(OUTPUT device_code.c
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} --fatbin -arch=all-major --no-compress -std=c++20 -allow-unsupported-compiler
      -Wno-deprecated-gpu-targets $<$<BOOL:${TESSERA_WERROR}>:-Werror=all-warnings> -I${PROJECT_SOURCE_DIR}
      ${CMAKE_CURRENT_SOURCE_DIR}/cuda/device_code.cu -o device_code.fatbin
    COMMAND ${CUDAToolkit_BIN_DIR}/bin2c --const --type longlong --name tessera_device_code device_code.fatbin > device_code.c
    DEPENDS cuda/device_code.cu cuda/device_code.hpp COMMAND_EXPAND_LISTS)
  add_library(tessera_cuda_kernels OBJECT cuda/runtime.cpp cuda/worker.cpp device_code.c)
  target_link_libraries(tessera_cuda_kernels PUBLIC tessera_tiles CUDA::cudart CUDA::cublas CUDA::cusolver)
endif()
