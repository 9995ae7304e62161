residua_room(base LIBRARIES OpenMP::OpenMP_CXX Threads::Threads ISAL::ISAL MD::MD residua_curl_headers
             ${CMAKE_DL_LIBS})
residua_room(graph COLD -O1 USES base)
residua_room(models COLD -Og USES graph)
residua_room(optim COLD -O1 USES graph)
residua_room(objective USES graph LIBRARIES Eigen3::Eigen)
residua_room(comm COLD -O1 USES graph)
residua_room(backend USES comm LIBRARIES DNNL::dnnl hwy::hwy Eigen3::Eigen)
residua_room(data USES objective LIBRARIES JPEG::JPEG PNG::PNG TIFF::TIFF WEBP::WEBP GIF::GIF ZLIB::ZLIB
             hwy::hwy nlohmann_json::nlohmann_json)
residua_room(weights COLD -O1 USES data models LIBRARIES nlohmann_json::nlohmann_json)
residua_room(telemetry COLD -Og USES base)
residua_room(config COLD -Og USES optim backend weights LIBRARIES yaml-cpp::yaml-cpp)
residua_room(engine COLD -O1 USES config telemetry)
residua_room(train COLD -O1 USES engine LIBRARIES nlohmann_json::nlohmann_json)
residua_room(verify COLD -O1 USES engine)
residua_room(bench COLD -O1 USES train verify LIBRARIES nlohmann_json::nlohmann_json)
residua_room(diagnose COLD -O1 USES bench LIBRARIES nlohmann_json::nlohmann_json)
residua_room(report COLD -O1 USES diagnose LIBRARIES nlohmann_json::nlohmann_json residua_httplib)
residua_room(compat COLD -Og USES report LIBRARIES nlohmann_json::nlohmann_json yaml-cpp::yaml-cpp)
residua_room(commands COLD -Og USES report)
residua_room(api COLD -Og USES commands)
residua_room(cli COLD -Og USES compat commands LIBRARIES CLI11::CLI11 nlohmann_json::nlohmann_json)

# It holds all of cpp-httplib, which takes long to optimize and has no need of it. Under the
# sanitizers, GCC warns falsely about its own <regex>.
set_source_files_properties(report/live/server.cpp PROPERTIES
  COMPILE_OPTIONS "$<IF:$<BOOL:${RESIDUA_SANITIZE}>,-Wno-maybe-uninitialized,-O1>"
  SKIP_UNITY_BUILD_INCLUSION ON SKIP_PRECOMPILE_HEADERS ON)

# This file alone in its room has loops over the gradients.
set_source_files_properties(comm/world.cpp PROPERTIES COMPILE_OPTIONS $<$<NOT:$<BOOL:${RESIDUA_SANITIZE}>>:-O2>
  SKIP_UNITY_BUILD_INCLUSION ON SKIP_PRECOMPILE_HEADERS ON)

set_property(SOURCE base/version.cpp PROPERTY COMPILE_DEFINITIONS
             RESIDUA_VERSION="${PROJECT_VERSION}"
             RESIDUA_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")

set(commit_file "${PROJECT_BINARY_DIR}/rooms/base/commit.inc")
add_custom_target(residua_commit BYPRODUCTS "${commit_file}" VERBATIM
  COMMAND "${CMAKE_COMMAND}" "-DSOURCE=${PROJECT_SOURCE_DIR}" "-DOUTPUT=${commit_file}"
          -P "${PROJECT_SOURCE_DIR}/cmake/RecordCommit.cmake")
add_dependencies(residua_base residua_commit)

# Each further instruction set is one more compilation of every kernel. These are enough: AVX-512,
# AVX2, and the architecture's baseline, which on Arm is NEON. SVE's vectors cannot go in arrays.
foreach(room backend data)
  target_compile_definitions(residua_${room} PRIVATE
    "HWY_DISABLED_TARGETS=(~(HWY_AVX3|HWY_AVX2|HWY_BASELINE_TARGETS)|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")
endforeach()
# The product in bf16 has no use for AVX2, and needs Zen 4's instructions, which Highway has from 1.2.
if(hwy_VERSION VERSION_GREATER_EQUAL 1.2)
  set_property(SOURCE backend/cpu/kernels/pair_product.cpp PROPERTY COMPILE_OPTIONS -UHWY_DISABLED_TARGETS
               "-DHWY_DISABLED_TARGETS=(~(HWY_AVX3_ZEN4|HWY_AVX3|HWY_BASELINE_TARGETS)|HWY_ALL_SVE)")
endif()

if(RESIDUA_SANITIZE)
  # These checks keep an unrolled kernel's vectors out of registers, so that it takes minutes to compile
  # and to train. AddressSanitizer still sees each access to a tensor.
  file(GLOB kernels backend/cpu/kernels/*.cpp)
  set_property(SOURCE ${kernels} APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize-address-use-after-scope
               -fno-sanitize=null,alignment,object-size,pointer-overflow,vptr)
endif()

set(sample "${PROJECT_SOURCE_DIR}/data/fashion-mnist-sample")
file(GLOB sample_files "${sample}/*.gz")
set_source_files_properties(data/sample.cpp PROPERTIES
  COMPILE_DEFINITIONS RESIDUA_SAMPLE_FOLDER="${sample}" OBJECT_DEPENDS "${sample_files}")

residua_embed(data/imagenet_classes.inc STEM "${CMAKE_CURRENT_SOURCE_DIR}/data/imagenet_classes.txt")
residua_embed(config/recipes.inc STEM "${PROJECT_SOURCE_DIR}/recipes/*.yaml")
residua_embed(report/web.inc FILENAME "${CMAKE_CURRENT_SOURCE_DIR}/report/web/*")

# The program, the modules and the tests use this library. Its symbols may change in any commit.
add_library(residua_internal SHARED)
target_link_libraries(residua_internal PRIVATE residua_base residua_graph residua_models residua_optim
                      residua_objective residua_comm
                      residua_backend residua_data residua_weights residua_telemetry residua_config
                      residua_engine residua_train residua_verify residua_bench residua_diagnose
                      residua_report residua_compat residua_commands)
target_include_directories(residua_internal INTERFACE "${PROJECT_SOURCE_DIR}/include")
set_target_properties(residua_internal PROPERTIES OUTPUT_NAME residua-internal SOVERSION 0)
# conda's linker does not follow a library's own RPATH to the libraries that it needs.
get_target_property(onednn_file DNNL::dnnl LOCATION)
cmake_path(GET onednn_file PARENT_PATH library_folder)
target_link_options(residua_internal INTERFACE "LINKER:-rpath-link,${library_folder}")

# Users link to this one, which exports what include/residua declares and nothing else. The built-in
# models need the layers too, so both libraries hold those. They keep no state.
file(GLOB layers CONFIGURE_DEPENDS graph/layers/*.cpp)
target_sources(residua_api PRIVATE ${layers})
set_target_properties(residua_api PROPERTIES CXX_VISIBILITY_PRESET hidden)
add_library(residua SHARED)
add_library(residua::residua ALIAS residua)
target_link_libraries(residua PRIVATE residua_api residua_internal)
target_include_directories(residua INTERFACE "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
target_compile_features(residua INTERFACE cxx_std_20)
set(exports "${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map")
target_link_options(residua PRIVATE "LINKER:--version-script,${exports}"
                    INTERFACE "LINKER:-rpath-link,${library_folder}")
set_target_properties(residua PROPERTIES SOVERSION 0 LINK_DEPENDS "${exports}")

add_executable(residua_program)
target_link_libraries(residua_program PRIVATE residua_cli residua_internal)
set_target_properties(residua_program PROPERTIES OUTPUT_NAME residua)
