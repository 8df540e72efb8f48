# How a module is put together. The test harness builds its own from these too.
set(EGAT_OUTPUT "${CMAKE_BINARY_DIR}/egat_kernels_native" CACHE PATH "Where the modules go")
set(EGAT_FINGERPRINT "" CACHE STRING "Hash of these sources")

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(OpenMP)
include_directories("${CMAKE_CURRENT_LIST_DIR}")

set(EGAT_SOURCE "${CMAKE_CURRENT_LIST_DIR}")
file(GLOB EGAT_CPU_SOURCES CONFIGURE_DEPENDS "${EGAT_SOURCE}/cpu/*.cpp")
file(GLOB EGAT_CUDA_SOURCES CONFIGURE_DEPENDS "${EGAT_SOURCE}/cuda/*.cu")

function(egat_binding name)
  add_library(${name} OBJECT "${EGAT_SOURCE}/binding.cpp")
  target_link_libraries(${name} PUBLIC pybind11::headers Python::Module)
  target_compile_definitions(${name} PRIVATE "EGAT_FINGERPRINT=\"${EGAT_FINGERPRINT}\"" ${ARGN})
endfunction()

function(egat_module name binding)
  Python_add_library(${name} MODULE WITH_SOABI ${ARGN})
  target_link_libraries(${name} PRIVATE ${binding})
  set_target_properties(${name} PROPERTIES OUTPUT_NAME kernels LIBRARY_OUTPUT_DIRECTORY "${EGAT_OUTPUT}/${name}")
endfunction()

function(egat_cpu_module name)
  egat_module(${name} cpu_binding ${EGAT_CPU_SOURCES})
  # Rows are read and written through vector types, hence no strict aliasing.
  target_compile_options(${name} PRIVATE ${ARGN} -ffp-contract=fast -fno-strict-aliasing -Wall -Wno-psabi)
  if(OpenMP_CXX_FOUND)
    target_link_libraries(${name} PRIVATE OpenMP::OpenMP_CXX)
  endif()
endfunction()
