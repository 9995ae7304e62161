find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

function(residua_test_program name)
  add_executable(${name} ${ARGN})
  target_include_directories(${name} PRIVATE . "${PROJECT_SOURCE_DIR}/src")
  target_link_libraries(${name} PRIVATE residua_internal fmt::fmt)
  # Tests need not be fast, and they compile in half the time.
  target_compile_options(${name} PRIVATE -O0)
  set_target_properties(${name} PROPERTIES UNITY_BUILD ${RESIDUA_UNITY_BUILD}
                        UNITY_BUILD_BATCH_SIZE 28)
endfunction()

file(GLOB sources CONFIGURE_DEPENDS */*_test.cpp support/*.cpp fuzz/readers.cpp)
residua_test_program(residua_tests ${sources})
target_link_libraries(residua_tests PRIVATE residua GTest::gmock GTest::gtest_main rapidcheck hwy::hwy
                      TIFF::TIFF ZLIB::ZLIB nlohmann_json::nlohmann_json)
target_compile_definitions(residua_tests PRIVATE RESIDUA_PROGRAM="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/residua"
                           RESIDUA_RELEASED_FILES="${CMAKE_CURRENT_SOURCE_DIR}/released/0.1.0")
target_precompile_headers(residua_tests PRIVATE <filesystem> <fmt/format.h> <gmock/gmock.h>
                          <nlohmann/json.hpp>)
add_dependencies(residua_tests residua_program)
gtest_discover_tests(residua_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                     PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1")

# The CUDA back end's kernels, compiled for the host. A misaligned access traps, as on a GPU.
file(GLOB cuda_kernels CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/backend/cuda/kernels/*.cu")
set_source_files_properties(${cuda_kernels} PROPERTIES LANGUAGE CXX)
add_library(residua_emulated_kernels OBJECT ${cuda_kernels} backend/cuda/emulator/cuda.cpp)
target_include_directories(residua_emulated_kernels PUBLIC backend/cuda "${PROJECT_SOURCE_DIR}/src")
set_target_properties(residua_emulated_kernels PROPERTIES UNITY_BUILD ${RESIDUA_UNITY_BUILD}
                      UNITY_BUILD_BATCH_SIZE 0)
target_link_libraries(residua_emulated_kernels PUBLIC residua_internal fmt::fmt)
if(RESIDUA_SANITIZE)
  target_compile_options(residua_emulated_kernels PRIVATE -O0)
else()
  target_compile_options(residua_emulated_kernels PRIVATE -O1 -fsanitize=alignment
                         -fsanitize-undefined-trap-on-error)
endif()

# All of that back end which makes decisions, on an emulated GPU. It needs no CUDA.
file(GLOB cuda_sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/backend/cuda/*.cpp"
     backend/cuda/*.cpp ranks/*.cpp)
residua_test_program(residua_cuda_tests ${cuda_sources} backend/cuda/emulator/emulated_gpu.cpp
                     backend/cuda/emulator/stand_in_nccl.cpp support/helpers.cpp support/samples.cpp
                     support/wirings.cpp)
target_link_libraries(residua_cuda_tests PRIVATE residua_emulated_kernels GTest::gmock
                      GTest::gtest_main TIFF::TIFF ZLIB::ZLIB)
gtest_discover_tests(residua_cuda_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)

# For the linter; tests/install builds it as a user would.
add_library(residua_example OBJECT "${PROJECT_SOURCE_DIR}/examples/custom_network/main.cpp")
target_link_libraries(residua_example PRIVATE residua)

# This measures the intervals' coverage for docs/metrics.md, which takes too long for a test.
residua_test_program(residua_coverage objective/coverage/main.cpp)
set_target_properties(residua_coverage PROPERTIES EXCLUDE_FROM_ALL ON)

# Without libFuzzer this only compiles, for the linter. scripts/fuzz.sh builds it with.
add_library(residua_fuzz_entry OBJECT fuzz/entry.cpp)
target_include_directories(residua_fuzz_entry PRIVATE . "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(residua_fuzz_entry PRIVATE residua_internal fmt::fmt)
if(CMAKE_CXX_FLAGS MATCHES fuzzer-no-link)
  residua_test_program(residua_fuzz fuzz/readers.cpp support/samples.cpp)
  target_link_libraries(residua_fuzz PRIVATE residua_fuzz_entry TIFF::TIFF ZLIB::ZLIB)
  target_link_options(residua_fuzz PRIVATE -fsanitize=fuzzer)
endif()

# The sanitizers bring their own operator new, and cannot be installed or loaded into Python.
if(RESIDUA_SANITIZE)
  return()
endif()

residua_test_program(residua_allocation_test engine/allocation/allocation_test.cpp)
target_link_libraries(residua_allocation_test PRIVATE GTest::gtest_main)
gtest_discover_tests(residua_allocation_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)

# ThreadSanitizer needs only the threaded sources compiled again, and not a whole build of its own.
# Older GCCs' runtime cannot start under today's address randomisation, which setarch turns off.
set(threaded base/team base/work_queue base/ticker data/loader data/batch_builder data/image_cache data/render
    data/resident_images comm/watchdog comm/mailbox report/live/board report/live/server)
list(TRANSFORM threaded REPLACE ".+" "${PROJECT_SOURCE_DIR}/src/\\0.cpp")
residua_test_program(residua_thread_tests threads/races.cpp ${threaded})
set_target_properties(residua_thread_tests PROPERTIES EXCLUDE_FROM_ALL ON)
target_compile_options(residua_thread_tests PRIVATE -fsanitize=thread -g1)
target_link_options(residua_thread_tests PRIVATE -fsanitize=thread)
target_link_libraries(residua_thread_tests PRIVATE GTest::gmock GTest::gtest_main residua_httplib
                      nlohmann_json::nlohmann_json)
add_test(NAME threads COMMAND setarch -R $<TARGET_FILE:residua_thread_tests>)
set_tests_properties(threads PROPERTIES LABELS threads)

# residua_pytest(NAME LABEL PATH [ENVIRONMENT NAME=VALUE...] [OPTIONS word...]) needs a `pytest` on
# PATH. .ci/run gathers the packages and programs that each of these tests takes.
function(residua_pytest name label path)
  cmake_parse_arguments(PARSE_ARGV 3 test "" "" "ENVIRONMENT;OPTIONS")
  set(tests "${PROJECT_SOURCE_DIR}/tests")
  add_test(NAME ${name} WORKING_DIRECTORY "${tests}"
           COMMAND env "RESIDUA_PROGRAMS=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}" PYTHONDONTWRITEBYTECODE=1
                   "CXX=${CMAKE_CXX_COMPILER}" ${test_ENVIRONMENT}
                   pytest -p no:cacheprovider -rsfE -q --confcutdir "${tests}" ${path} ${test_OPTIONS})
  set_tests_properties(${name} PROPERTIES LABELS ${label})
endfunction()

if(TARGET residua_cuda)
  include(backend/cuda/rehearsal/Rehearsal.cmake)
  foreach(chip sm_75 sm_80 sm_90)
    add_test(NAME plans.${chip} COMMAND residua_program verify --device cuda --plan-for ${chip})
    set_tests_properties(plans.${chip} PROPERTIES LABELS plans)
  endforeach()
  residua_pytest(plans.steps plans backend/cuda/test_plans.py)
endif()

residua_test_program(residua_probe oracle/probe.cpp)
residua_test_program(residua_metrics_probe oracle/metrics_probe.cpp)
target_link_libraries(residua_metrics_probe PRIVATE nlohmann_json::nlohmann_json)
foreach(oracle pytorch pytorch_files timm optimizers exports hub fetch pillow formats bands metrics
        objectives)
  residua_pytest(oracle.${oracle} oracle oracle/test_${oracle}.py OPTIONS -s)
endforeach()
residua_pytest(tensorflow.records tensorflow oracle/test_tensorflow.py)

foreach(family openmpi mpich intelmpi)
  residua_pytest(ranks.${family} ranks ranks
                 OPTIONS --ignore ranks/monitor --ignore ranks/opencl --ignore ranks/rehearsal)
endforeach()
residua_test_program(residua_meter_probe ranks/monitor/meter_probe.cpp)
target_link_libraries(residua_meter_probe PRIVATE nlohmann_json::nlohmann_json)
residua_pytest(ranks.monitor ranks ranks/monitor ENVIRONMENT SE_OFFLINE=true)
residua_pytest(ranks.opencl ranks ranks/opencl)

residua_pytest(sites install sites)
residua_pytest(python install python ENVIRONMENT "RESIDUA_CUDNN_LIBRARY=${CUDNN_LIBRARY}")

foreach(way install package fetch)
  add_test(NAME install.${way}
           COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/install/check.sh" "${PROJECT_BINARY_DIR}" ${way})
  set_tests_properties(install.${way} PROPERTIES LABELS install)
endforeach()
