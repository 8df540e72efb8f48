# The CUDA sources compiled for the CPU (target `emulated`), the CPU kernels for use with sanitizers (`checked`),
# and those with AVX-512's vector width in baseline instructions (`wide`).
cmake_minimum_required(VERSION 3.24)
project(egat_harness CXX)
include(../../csrc/modules.cmake)

set(CMAKE_CXX_FLAGS_RELEASE "-O1")
egat_binding(emulated_binding "EGAT_CUDA=\"emulated\"")

# It compiles a copy of the CUDA sources in which a Pack's loads are counted, as `__stwb` counts its stores.
file(GLOB originals CONFIGURE_DEPENDS "${EGAT_SOURCE}/cuda/*")
foreach(original IN LISTS originals)
  cmake_path(GET original FILENAME name)
  file(READ "${original}" text)
  string(REPLACE "*reinterpret_cast<const Pack*>(from)" "harness::counted(*reinterpret_cast<const Pack*>(from))" text "${text}")
  file(CONFIGURE OUTPUT "cuda/${name}" CONTENT "@text@" @ONLY)
endforeach()
list(TRANSFORM EGAT_CUDA_SOURCES REPLACE ".*/" "${CMAKE_BINARY_DIR}/cuda/")
set_source_files_properties(${EGAT_CUDA_SOURCES} PROPERTIES LANGUAGE CXX)
egat_module(emulated emulated_binding fibers.cpp ${EGAT_CUDA_SOURCES})
target_include_directories(emulated PRIVATE include)
target_compile_options(emulated PRIVATE -fno-strict-aliasing -fcf-protection=none)

egat_binding(cpu_binding)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64")
  egat_cpu_module(checked 32 -mavx2 -mfma -mf16c)
else()
  egat_cpu_module(checked 16)
endif()
egat_cpu_module(wide 64)

# These have little to do on test graphs, and take five times as long to compile with optimisation.
foreach(target emulated_binding cpu_binding checked wide)
  target_compile_options(${target} PRIVATE -O0)
endforeach()

if(EGAT_SANITIZE)
  foreach(target emulated checked)
    target_compile_options(${target} PRIVATE -g1 -fsanitize=address,undefined -fno-sanitize-recover=all)
    target_link_options(${target} PRIVATE -fsanitize=address,undefined)
  endforeach()
endif()
