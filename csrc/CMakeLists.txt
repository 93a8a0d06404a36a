# The native core. It knows no Python and links no BLAS.
if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang|IntelLLVM")
  message(FATAL_ERROR "The kernels need GCC's or Clang's vector extensions. On Windows, add "
                      "the component 'C++ Clang tools for Windows' to Visual Studio.")
endif()
find_package(Threads REQUIRED)

# clang-cl takes GCC's options only behind a prefix.
function(add_gcc_options target)
  set(options ${ARGN})
  if(CMAKE_CXX_COMPILER_FRONTEND_VARIANT STREQUAL "MSVC")
    list(TRANSFORM options PREPEND "/clang:")
  endif()
  target_compile_options(${target} PRIVATE ${options})
endfunction()

add_library(
  steepest_core STATIC
  drivers/affine.cpp
  drivers/algebra.cpp
  drivers/compensated.cpp
  drivers/cross.cpp
  drivers/gradient.cpp
  drivers/householder.cpp
  drivers/loader.cpp
  drivers/poll.cpp
  drivers/predict.cpp
  drivers/quadratic.cpp
  drivers/rmatvec.cpp
  drivers/scan.cpp
  drivers/statistics.cpp
  drivers/stochastic.cpp
  drivers/sweep.cpp
  drivers/wide_gram.cpp
  drivers/small.cpp
  drivers/leverage.cpp
  drivers/sparse.cpp
  drivers/effects.cpp
  drivers/scores.cpp
  drivers/grouped.cpp
  drivers/coordinate.cpp
  drivers/groups.cpp
  drivers/windows.cpp
  drivers/sorting.cpp
  runtime/cpu.cpp
  runtime/pool.cpp)
target_include_directories(steepest_core PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(steepest_core PUBLIC Threads::Threads)

# Two-double arithmetic needs each operation rounded as written; kernels ask for FMA by name.
set(arithmetic -ffp-contract=off -fno-math-errno)
add_gcc_options(steepest_core ${arithmetic})

function(add_kernels isa)
  add_library(kernels_${isa} OBJECT kernels/table.cpp)
  target_include_directories(kernels_${isa} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_compile_definitions(kernels_${isa} PRIVATE STEEPEST_TABLE=${isa}_kernels)
  add_gcc_options(kernels_${isa} ${arithmetic} ${ARGN})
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
