cmake_minimum_required(VERSION 3.22)
project(nearhop VERSION 0.1.0 LANGUAGES C CXX
  DESCRIPTION "A message-passing engine for graph neural networks")

option(NEARHOP_BUILD_CLI "Build the nearhop command" ON)
option(NEARHOP_BUILD_PYTHON "Build the Python module" OFF)
option(NEARHOP_BUILD_TESTS "Build the tests, examples and benchmarks" OFF)
option(NEARHOP_WERROR "Treat compiler warnings as errors" OFF)
option(NEARHOP_SANITIZE "Build with AddressSanitizer and UBSan, for one SIMD target" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

foreach(folder IN LISTS NEARHOP_LIBRARY_FOLDERS)
  if(EXISTS ${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt)
  add_subdirectory(${folder})
  endif()
endforeach()
