cmake_minimum_required(VERSION 3.22)
project(custom_network LANGUAGES CXX)

set(RESIDUA_GIT_URL "" CACHE STRING "Build Residua from this repository, rather than find it")
set(RESIDUA_GIT_TAG main CACHE STRING "The branch, tag or commit to build")

if(RESIDUA_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(residua GIT_REPOSITORY "${RESIDUA_GIT_URL}" GIT_TAG "${RESIDUA_GIT_TAG}")
  FetchContent_MakeAvailable(residua)
else()
  find_package(residua REQUIRED)
endif()

add_executable(custom_network main.cpp)
target_link_libraries(custom_network PRIVATE residua::residua)
