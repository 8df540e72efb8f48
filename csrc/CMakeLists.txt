# One extension module per instruction set, and one for CUDA, each at egat_kernels_native/<name>/kernels.*.
# They link no libtorch, so one build serves every version of PyTorch.
# Separate modules keep the linker from mixing inline functions compiled for different instruction sets.
cmake_minimum_required(VERSION 3.24)
project(egat_kernels CXX)

cmake_host_system_information(RESULT jobs QUERY NUMBER_OF_LOGICAL_CORES)
if(DEFINED ENV{MAX_JOBS})
  set(jobs $ENV{MAX_JOBS})
endif()
set(CMAKE_JOB_POOLS compile=${jobs})
set(CMAKE_JOB_POOL_COMPILE compile)

include(modules.cmake)
include(find_cuda.cmake)
execute_process(COMMAND "${Python_EXECUTABLE}" -I ../egat_kernels/backends/fingerprint.py . WORKING_DIRECTORY "${EGAT_SOURCE}"
                OUTPUT_VARIABLE EGAT_FINGERPRINT COMMAND_ERROR_IS_FATAL ANY)

egat_binding(cpu_binding)
egat_cpu_module(baseline 16)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  egat_cpu_module(avx2 32 -mavx2 -mfma -mf16c)
  egat_cpu_module(avx512 64 -mavx512f -mavx512vl -mavx512bw -mavx512dq -mfma -mf16c)
endif()

if(EGAT_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_COMPILER "${EGAT_NVCC}")
  set(CMAKE_CUDA_ARCHITECTURES ${EGAT_CUDA_ARCHITECTURES})
  set(CMAKE_CUDA_STANDARD 17)
  set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
  set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
  enable_language(CUDA)
  string(REPLACE ";" " " listed "${EGAT_CUDA_ARCHITECTURES}")
  egat_binding(cuda_binding "EGAT_CUDA=\"${listed}\"")
  egat_module(cuda cuda_binding ${EGAT_CUDA_SOURCES})
endif()
