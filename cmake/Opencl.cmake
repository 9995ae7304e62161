# The OpenCL back end, as a module that libresidua loads on demand.
find_package(OpenCL QUIET)
find_path(CLBLAST_INCLUDE_DIR clblast.h)
find_library(CLBLAST_LIBRARY clblast)
if(NOT (OpenCL_FOUND AND CLBLAST_INCLUDE_DIR AND CLBLAST_LIBRARY))
  message(STATUS "No OpenCL module, for want of OpenCL's loader and headers or of CLBlast")
  return()
endif()

set(folder "${PROJECT_SOURCE_DIR}/src/backend/opencl")
residua_embed(backend/opencl_kernels.inc STEM "${folder}/kernels/*.cl" "${folder}/../update_formulas.h"
              "${PROJECT_SOURCE_DIR}/src/graph/*_formula*.h")

file(GLOB sources CONFIGURE_DEPENDS "${folder}/*.cpp")
add_library(residua_opencl MODULE ${sources})
target_include_directories(residua_opencl PRIVATE
  "$<TARGET_PROPERTY:residua_backend,INTERFACE_INCLUDE_DIRECTORIES>")
target_include_directories(residua_opencl SYSTEM PRIVATE "${CLBLAST_INCLUDE_DIR}")
# Version 1.2 is enough, and every driver has it.
target_compile_definitions(residua_opencl PRIVATE CL_TARGET_OPENCL_VERSION=120
                           RESIDUA_VERSION="${PROJECT_VERSION}")
# It only hands work to the device, so it need not be fast.
target_compile_options(residua_opencl PRIVATE -O1)
target_link_libraries(residua_opencl PRIVATE residua_internal fmt::fmt DNNL::dnnl OpenCL::OpenCL
                      "${CLBLAST_LIBRARY}")
set_target_properties(residua_opencl PROPERTIES
  OUTPUT_NAME residua-opencl LIBRARY_OUTPUT_DIRECTORY "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/residua"
  UNITY_BUILD ${RESIDUA_UNITY_BUILD} UNITY_BUILD_BATCH_SIZE 0
  BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON INSTALL_RPATH "$ORIGIN;$ORIGIN/..")
