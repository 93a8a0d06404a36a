# The native core. It knows no Python and links no BLAS.
find_package(Threads REQUIRED)

add_library(
  steepest_core STATIC
  drivers/affine.cpp
  drivers/compensated.cpp
  drivers/cross.cpp
  drivers/gradient.cpp
  drivers/loader.cpp
  drivers/predict.cpp
  drivers/quadratic.cpp
  drivers/statistics.cpp
  drivers/sweep.cpp
  runtime/cpu.cpp
  runtime/pool.cpp)
target_include_directories(steepest_core PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(steepest_core PUBLIC Threads::Threads)

# Two-double arithmetic needs each operation rounded as written; kernels ask for FMA by name.
set(arithmetic -ffp-contract=off -fno-math-errno)
target_compile_options(steepest_core PRIVATE ${arithmetic})

function(add_kernels isa)
  add_library(kernels_${isa} OBJECT kernels/table.cpp)
  target_include_directories(kernels_${isa} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_compile_definitions(kernels_${isa} PRIVATE STEEPEST_TABLE=${isa}_kernels)
  target_compile_options(kernels_${isa} PRIVATE ${arithmetic} ${ARGN})
  target_sources(steepest_core PRIVATE $<TARGET_OBJECTS:kernels_${isa}>)
endfunction()

add_kernels(baseline)

include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" STEEPEST_X86)
if(STEEPEST_X86)
  target_compile_definitions(steepest_core PRIVATE STEEPEST_X86)
  add_kernels(avx2 -mavx2 -mfma)
  add_kernels(avx512 -mavx512f -mavx512dq -mavx512vl -mfma)
endif()
