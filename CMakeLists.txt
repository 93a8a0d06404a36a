cmake_minimum_required(VERSION 3.26)
project(steepest LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

add_subdirectory(csrc)

option(STEEPEST_CORE_CHECKS "Build the core's own checks instead of the Python extension" OFF)
if(STEEPEST_CORE_CHECKS)
  add_subdirectory(csrc/tests)
  return()
endif()

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})

set(binding ${CMAKE_CURRENT_SOURCE_DIR}/src/steepest/_backend/native)
add_custom_command(
  OUTPUT _steepest_core.cpp
  COMMAND Python::Interpreter -m cython --cplus ${binding}/_steepest_core.pyx -o _steepest_core.cpp
  DEPENDS ${binding}/_steepest_core.pyx ${binding}/core.pxd
  VERBATIM)

# Free-threaded Python has no limited API, and scikit-build-core then leaves this empty.
if(SKBUILD_SABI_VERSION)
  set(stable_abi USE_SABI ${SKBUILD_SABI_VERSION})
endif()
python_add_library(_steepest_core MODULE WITH_SOABI ${stable_abi} _steepest_core.cpp)
target_link_libraries(_steepest_core PRIVATE steepest_core)
install(TARGETS _steepest_core DESTINATION steepest/_backend/native)
