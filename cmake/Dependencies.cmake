find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(fmt 9 REQUIRED)
find_package(hwy 1.0 REQUIRED)
find_package(dnnl REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(TIFF 4.5 REQUIRED)
find_package(ZLIB REQUIRED)
find_package(Threads REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(CLI11 2.1 REQUIRED)
find_package(yaml-cpp 0.7 REQUIRED)

# Not every distribution gives these a CMake package. Each becomes the target NAME::NAME.
function(residua_find_library name library header)
  find_path(${name}_INCLUDE_DIR ${header} REQUIRED)
  find_library(${name}_LIBRARY ${library} REQUIRED)
  if(NOT TARGET ${name}::${name})
    add_library(${name}::${name} UNKNOWN IMPORTED)
    set_target_properties(${name}::${name} PROPERTIES IMPORTED_LOCATION "${${name}_LIBRARY}"
                          INTERFACE_INCLUDE_DIRECTORIES "${${name}_INCLUDE_DIR}")
  endif()
endfunction()

residua_find_library(WEBP webp webp/decode.h)
residua_find_library(GIF gif gif_lib.h)
residua_find_library(ISAL isal isa-l/crc.h)
residua_find_library(MD md sha2.h)

# libcurl is opened at run time, so the build takes only its header.
find_path(CURL_INCLUDE_DIR curl/curl.h REQUIRED)
add_library(residua_curl_headers INTERFACE)
target_include_directories(residua_curl_headers SYSTEM INTERFACE "${CURL_INCLUDE_DIR}")

# cpp-httplib's own package would bring in OpenSSL, so the header serves alone. But Debian moves
# its definitions into a library, whose flags only pkg-config knows.
add_library(residua_httplib INTERFACE)
find_path(HTTPLIB_INCLUDE_DIR httplib.h REQUIRED)
file(STRINGS "${HTTPLIB_INCLUDE_DIR}/httplib.h" httplib_definition REGEX "Server::Server[(]")
if(httplib_definition)
  target_include_directories(residua_httplib SYSTEM INTERFACE "${HTTPLIB_INCLUDE_DIR}")
else()
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(HTTPLIB REQUIRED IMPORTED_TARGET cpp-httplib>=0.11)
  target_link_libraries(residua_httplib INTERFACE PkgConfig::HTTPLIB)
endif()

# yaml-cpp 0.7 exports its target without the namespace.
if(NOT TARGET yaml-cpp::yaml-cpp)
  add_library(yaml-cpp::yaml-cpp ALIAS yaml-cpp)
endif()
