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

file(GLOB drivers CONFIGURE_DEPENDS runtime/*.cpp tiles/*.cpp passes/*/*.cpp)
add_library(steepest_core STATIC ${drivers})
target_include_directories(steepest_core PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(steepest_core PUBLIC Threads::Threads)

# Two-double arithmetic needs each operation rounded as written; kernels ask for FMA by name.
set(arithmetic -ffp-contract=off -fno-math-errno)
add_gcc_options(steepest_core ${arithmetic})

# All the kernels form one source, which is compiled once for each instruction set.
file(GLOB kernels CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
     tiles/*_kernel.hpp passes/*/*_kernel.hpp)
list(TRANSFORM kernels REPLACE ".+" "#include \"\\0\"\n")
string(JOIN "" includes ${kernels})
file(CONFIGURE OUTPUT kernels.cpp CONTENT "${includes}")

function(add_kernels isa)
  add_library(kernels_${isa} OBJECT ${CMAKE_CURRENT_BINARY_DIR}/kernels.cpp)
  target_include_directories(kernels_${isa} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_compile_definitions(kernels_${isa} PRIVATE STEEPEST_ISA=${isa})
  add_gcc_options(kernels_${isa} ${arithmetic} ${ARGN})
  target_sources(steepest_core PRIVATE $<TARGET_OBJECTS:kernels_${isa}>)
endfunction()

add_kernels(baseline)

include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" STEEPEST_X86)
if(STEEPEST_X86)
  target_compile_definitions(steepest_core PUBLIC STEEPEST_X86)
  add_kernels(avx2 -mavx2 -mfma)
  add_kernels(avx512 -mavx512f -mavx512dq -mavx512vl -mfma)
endif()
