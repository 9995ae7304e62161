# The real CUDA module's objects, linked against the stand-ins of this folder; controls.h says how they
# are steered. It is never installed. The tests load it as the module, and as NCCL, nvJPEG and cuSOLVER.
find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS} "${CUDNN_INCLUDE_DIR}")
file(STRINGS "${CUDNN_INCLUDE_DIR}/cudnn_graph.h" plans_without_device REGEX DEVICEPROP_DESCRIPTOR)
if(NOT NCCL_INCLUDE_DIR OR NOT NVJPEG_INCLUDE_DIR OR NOT plans_without_device)
  message(STATUS "The CUDA rehearsal needs nccl.h, nvjpeg.h and cuDNN 9.8, and is left out")
  return()
endif()
file(COPY "${NCCL_INCLUDE_DIR}/nccl.h" DESTINATION "${cudnn_headers}" FOLLOW_SYMLINK_CHAIN)

file(GLOB stand_ins CONFIGURE_DEPENDS "${CMAKE_CURRENT_LIST_DIR}/*.cpp")
list(FILTER stand_ins EXCLUDE REGEX "_test[.]cpp$")
add_library(residua_rehearsal SHARED ${stand_ins} $<TARGET_OBJECTS:residua_cuda_host>)
target_include_directories(residua_rehearsal PUBLIC "${PROJECT_SOURCE_DIR}/src")
target_include_directories(residua_rehearsal SYSTEM PUBLIC "${cudnn_headers}" ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(residua_rehearsal PRIVATE residua_emulated_kernels "${CUDNN_LIBRARY}"
                      Threads::Threads ${CMAKE_DL_LIBS})
foreach(call Create Destroy SetStream BackendCreateDescriptor BackendDestroyDescriptor
             BackendSetAttribute BackendGetAttribute BackendExecute)
  target_link_options(residua_rehearsal PRIVATE LINKER:--wrap=cudnn${call})
endforeach()
target_link_options(residua_rehearsal PRIVATE LINKER:--no-undefined)
# With no search path of its own, it finds only the NVIDIA libraries that a test offers.
set_target_properties(residua_rehearsal PROPERTIES UNITY_BUILD ${RESIDUA_UNITY_BUILD}
                      UNITY_BUILD_BATCH_SIZE 12 SKIP_BUILD_RPATH ON
                      LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/rehearsal")

residua_test_program(residua_rehearsal_tests "${CMAKE_CURRENT_LIST_DIR}/strictness_test.cpp")
target_link_libraries(residua_rehearsal_tests PRIVATE residua_rehearsal GTest::gtest_main)
target_link_options(residua_rehearsal_tests PRIVATE "LINKER:-rpath,${cudnn_folder}"
                    "LINKER:-rpath-link,${cudnn_folder}")
gtest_discover_tests(residua_rehearsal_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)

residua_pytest(ranks.rehearsal ranks ranks/rehearsal ENVIRONMENT "RESIDUA_CUDNN_FOLDER=${cudnn_folder}")
