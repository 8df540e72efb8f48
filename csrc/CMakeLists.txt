# One extension module per instruction set, and one for CUDA, each at ${EGAT_OUTPUT}/<name>/kernels.*.
# Separate modules keep the linker from mixing inline functions compiled for different instruction sets.
cmake_minimum_required(VERSION 3.24)
project(egat_kernels CXX)

set(EGAT_CUDA_ARCHITECTURES "" CACHE STRING "As CMAKE_CUDA_ARCHITECTURES; empty for no CUDA")

include("${CMAKE_CURRENT_LIST_DIR}/modules.cmake")

egat_binding(cpu_binding)
egat_cpu_module(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  egat_cpu_module(avx2 -mavx2 -mfma -mf16c)
  egat_cpu_module(avx512 -mavx512f -mavx512vl -mavx512bw -mavx512dq -mfma -mf16c)
endif()

if(EGAT_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES ${EGAT_CUDA_ARCHITECTURES})
  set(CMAKE_CUDA_STANDARD 17)
  set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
  set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
  enable_language(CUDA)
  string(REPLACE ";" " " listed "${EGAT_CUDA_ARCHITECTURES}")
  egat_binding(cuda_binding "EGAT_CUDA=\"${listed}\"")
  egat_module(cuda cuda_binding ${EGAT_CUDA_SOURCES})
endif()
