# Decides whether to build the GPU module, and sets TESSERA_HAS_CUDA.

set(TESSERA_CUDA AUTO CACHE STRING "Whether to build for NVIDIA GPUs: AUTO, ON or OFF")
set(tessera_gpu_module tessera_gpu-${PROJECT_VERSION})
set(TESSERA_HAS_CUDA OFF)

if(NOT TESSERA_CUDA)
  set(cuda_error "TESSERA_CUDA is off")
elseif(CMAKE_CROSSCOMPILING AND TESSERA_CUDA STREQUAL AUTO)
  set(cuda_error "cross-compiling needs -DTESSERA_CUDA=ON")
else()
  find_package(CUDAToolkit 12.8 QUIET) # the first whose runtime loads a fat binary
  if(CUDAToolkit_FOUND AND CUDAToolkit_NVCC_EXECUTABLE AND TARGET CUDA::cublas AND TARGET CUDA::cusolver)
    set(TESSERA_HAS_CUDA ON)
  endif()
  set(cuda_error "no CUDA toolkit from 12.8 on, with nvcc, cuBLAS and cuSOLVER, was found (set CUDAToolkit_ROOT)")
endif()

if(TESSERA_HAS_CUDA)
  message(STATUS "Building for GPUs with CUDA ${CUDAToolkit_VERSION}")
elseif(TESSERA_CUDA AND NOT TESSERA_CUDA STREQUAL AUTO)
  message(FATAL_ERROR "Cannot build for GPUs: ${cuda_error}.")
else()
  message(STATUS "Not building for GPUs: ${cuda_error}")
endif()
