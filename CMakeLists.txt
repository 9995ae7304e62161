cmake_minimum_required(VERSION 3.22)
project(residua VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "Trains and benchmarks ResNet-family networks")

option(RESIDUA_BUILD_TESTS "Define the test targets" OFF)
option(RESIDUA_WARNINGS_AS_ERRORS "Stop at a compiler warning" OFF)
option(RESIDUA_UNITY_BUILD "Compile several files at a time, which is quicker" ON)
option(RESIDUA_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(RESIDUA_BUNDLE_LIBRARIES "Install copies of the shared libraries that Residua needs" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The build type" FORCE)
endif()

include(cmake/Compiler.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Rooms.cmake)

# CMake takes one CUDA toolkit for a build folder, and a wheel holds a module from each of two.
set(RESIDUA_CUDA_MODULE_FOR "" CACHE FILEPATH
    "Build only the CUDA module, for this libresidua-internal.so of the same commit")
if(RESIDUA_CUDA_MODULE_FOR)
  add_library(residua_internal SHARED IMPORTED)
  set_target_properties(residua_internal PROPERTIES IMPORTED_LOCATION "${RESIDUA_CUDA_MODULE_FOR}")
  include(cmake/Cuda.cmake)
  return()
endif()

add_subdirectory(src)
include(cmake/Mpi.cmake)
include(cmake/Cuda.cmake)
include(cmake/Opencl.cmake)
include(cmake/Install.cmake)

if(RESIDUA_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests EXCLUDE_FROM_ALL)
endif()
