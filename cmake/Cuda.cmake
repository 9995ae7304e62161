# Builds the CUDA back end as a module that libresidua loads on demand.
set(RESIDUA_CUDA OFF CACHE BOOL "Build the CUDA module; needs CUDA 12 or 13 and cuDNN 9")
set(RESIDUA_CUDA_ARCHITECTURE "" CACHE STRING
    "The chip to compile for, such as 90; by default code for every chip")

add_custom_target(residua_package_contents)
if(NOT RESIDUA_CUDA)
  return()
endif()

if(NOT CMAKE_CUDA_HOST_COMPILER)
  set(CMAKE_CUDA_HOST_COMPILER "${CMAKE_CXX_COMPILER}")
endif()
set(CMAKE_CUDA_ARCHITECTURES 75)  # Only CMake's test of the compiler uses this.
enable_language(CUDA)
# The runtime must be this compiler's own, even where CUDA_PATH names another toolkit.
find_library(CUDA_cudart_static_LIBRARY cudart_static NO_DEFAULT_PATH
             PATHS ${CMAKE_CUDA_HOST_IMPLICIT_LINK_DIRECTORIES})
find_package(CUDAToolkit 12 REQUIRED)
cmake_path(GET CUDAToolkit_BIN_DIR PARENT_PATH toolkit)
find_path(CUDNN_INCLUDE_DIR cudnn_graph.h REQUIRED
          HINTS ${CUDAToolkit_INCLUDE_DIRS} "${toolkit}/include" ENV CUDNN_ROOT PATH_SUFFIXES include)
find_library(CUDNN_LIBRARY NAMES cudnn libcudnn.so.9 REQUIRED
             HINTS "${CUDAToolkit_LIBRARY_DIR}" "${toolkit}/lib" ENV CUDNN_ROOT PATH_SUFFIXES lib64 lib)

cmake_path(GET CUDNN_LIBRARY PARENT_PATH cudnn_folder)

# cuSOLVER and nvJPEG are opened at run time, but their functions are declared by their own headers.
# Some toolkits come without nvJPEG, and the module then lacks only --decode gpu.
find_path(CUSOLVER_INCLUDE_DIR cusolverDn.h REQUIRED HINTS ${CUDAToolkit_INCLUDE_DIRS})
find_path(NVJPEG_INCLUDE_DIR nvjpeg.h HINTS ${CUDAToolkit_INCLUDE_DIRS})

# These headers may lie among a system's, which must not hide our compiler's own.
set(cudnn_headers "${PROJECT_BINARY_DIR}/cudnn-headers")
file(GLOB headers "${CUDNN_INCLUDE_DIR}/cudnn*.h" "${NVJPEG_INCLUDE_DIR}/nvjpeg.h" "${CUSOLVER_INCLUDE_DIR}/cusolver*.h")
file(COPY ${headers} DESTINATION "${cudnn_headers}" FOLLOW_SYMLINK_CHAIN)

# Machine code also runs on the later chips of its family, so sm_80's serves sm_86 and sm_89. The
# driver compiles sm_90's PTX for newer ones.
set(every_chip 75-real 80-real 90)
if(CUDAToolkit_VERSION_MAJOR EQUAL 12)
  set(every_chip 70-real 80-real 90)
endif()

set(backend_includes "$<TARGET_PROPERTY:residua_backend,INTERFACE_INCLUDE_DIRECTORIES>")
if(NOT TARGET residua_backend)
  set(backend_includes "${PROJECT_SOURCE_DIR}/src" "${PROJECT_SOURCE_DIR}/include")
endif()
add_library(residua_cuda_headers INTERFACE)
target_include_directories(residua_cuda_headers INTERFACE
  "${backend_includes}")
target_include_directories(residua_cuda_headers SYSTEM INTERFACE "${cudnn_headers}")
target_link_libraries(residua_cuda_headers INTERFACE residua_internal fmt::fmt CUDA::cudart_static)

set(folder "${PROJECT_SOURCE_DIR}/src/backend/cuda")
file(GLOB_RECURSE host_sources CONFIGURE_DEPENDS "${folder}/*.cpp")
set(cudnn_imports "${folder}/nvidia/cudnn_imports.cpp")
list(REMOVE_ITEM host_sources "${cudnn_imports}")
file(GLOB kernel_sources CONFIGURE_DEPENDS "${folder}/kernels/*.cu")
add_library(residua_cuda_host OBJECT ${host_sources})
set_target_properties(residua_cuda_host PROPERTIES UNITY_BUILD ${RESIDUA_UNITY_BUILD}
                      UNITY_BUILD_BATCH_SIZE 0)
# It only hands work to the GPU, so it need not be fast.
target_compile_options(residua_cuda_host PRIVATE -O1)
target_link_libraries(residua_cuda_host PRIVATE residua_cuda_headers)
target_compile_definitions(residua_cuda_host PRIVATE RESIDUA_VERSION="${PROJECT_VERSION}")

# Local memory is as slow as global memory, so a kernel that needs it gets a warning, which fails CI.
function(residua_cuda_kernels name chips)
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${kernel_sources})
  target_link_libraries(${name} PRIVATE residua_cuda_headers)
  target_compile_options(${name} PRIVATE -Xptxas=--warn-on-spills,--warn-on-local-memory-usage
                         -Wno-deprecated-gpu-targets)
  if(RESIDUA_WARNINGS_AS_ERRORS)
    target_compile_options(${name} PRIVATE --Werror=all-warnings -Xptxas=--warning-as-error)
  endif()
  set_target_properties(${name} PROPERTIES CUDA_STANDARD 20 CUDA_ARCHITECTURES "${chips}"
                        CUDA_RUNTIME_LIBRARY None UNITY_BUILD ${RESIDUA_UNITY_BUILD}
                        UNITY_BUILD_BATCH_SIZE 0)
endfunction()

function(residua_cuda_module name kernels output_folder)
  add_library(${name} MODULE ${ARGN} "${cudnn_imports}" $<TARGET_OBJECTS:${kernels}>
              $<TARGET_OBJECTS:residua_cuda_host>)
  target_link_libraries(${name} PRIVATE residua_cuda_headers Threads::Threads ${CMAKE_DL_LIBS})
  # The search path is a RUNPATH and not an RPATH, so that LD_LIBRARY_PATH can choose the cuDNN.
  target_link_options(${name} PRIVATE LINKER:--enable-new-dtags)
  set_target_properties(${name} PROPERTIES
    OUTPUT_NAME residua-cuda${CUDAToolkit_VERSION_MAJOR}
    LIBRARY_OUTPUT_DIRECTORY "${output_folder}" CUDA_RUNTIME_LIBRARY None LINKER_LANGUAGE CXX
    BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN;$ORIGIN/..;${cudnn_folder};${CUDAToolkit_LIBRARY_DIR}")
endfunction()

residua_cuda_kernels(residua_kernels_every_chip "${every_chip}")
set(kernels residua_kernels_every_chip)
if(RESIDUA_CUDA_ARCHITECTURE)
  set(kernels residua_kernels_one_chip)
  residua_cuda_kernels(${kernels} "${RESIDUA_CUDA_ARCHITECTURE}")
endif()
residua_cuda_module(residua_cuda ${kernels} "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/residua")
install(TARGETS residua_cuda LIBRARY DESTINATION lib/residua)

# A package holds this module in place of the one for this machine's chip.
residua_cuda_module(residua_cuda_every_chip residua_kernels_every_chip
                    "${PROJECT_BINARY_DIR}/every-chip" EXCLUDE_FROM_ALL)
add_dependencies(residua_package_contents residua_cuda_every_chip)
install(TARGETS residua_cuda_every_chip LIBRARY DESTINATION lib/residua
        COMPONENT every_chip EXCLUDE_FROM_ALL)
install(CODE "file(RPATH_SET NEW_RPATH [[$ORIGIN:$ORIGIN/..]] FILE
  \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/lib/residua/$<TARGET_FILE_NAME:residua_cuda>\")"
  COMPONENT every_chip EXCLUDE_FROM_ALL)
