# Parsing these takes half of a typical file's compilation, so it is done once, or rather twice: GCC
# does not share compiled headers between -O2 and the lower levels. `.ci/run all tidy` runs
# without them, and so notices a missing include.
set(empty_source "${PROJECT_BINARY_DIR}/common_headers.cpp")
file(CONFIGURE OUTPUT "${empty_source}" CONTENT "")
foreach(kind hot cold)
  add_library(residua_${kind}_headers OBJECT "${empty_source}")
  target_link_libraries(residua_${kind}_headers PRIVATE fmt::fmt)
  target_precompile_headers(residua_${kind}_headers PRIVATE <algorithm> <chrono> <cmath> <filesystem>
    <functional> <map> <memory> <mutex> <optional> <set> <span> <variant> <vector> <fmt/format.h>)
endforeach()
target_compile_options(residua_cold_headers PRIVATE -O1)

# residua_room(NAME [COLD -O1|-Og] [USES room...] [LIBRARIES target...]) makes one target of the folder src/NAME.
#
# No target has src/ on its include path. Each sees links to its own folder and to the rooms that
# it uses, so an include that breaks the layering does not compile.
#
# A COLD room is one in which no training step spends time. It is compiled as one file, and at the
# given level: -O1 if it has loops over images, weights or ranks, and otherwise -Og.
function(residua_room name)
  cmake_parse_arguments(PARSE_ARGV 1 room "" "COLD" "USES;LIBRARIES")
  set(folder "${PROJECT_SOURCE_DIR}/src/${name}")
  set(view "${PROJECT_BINARY_DIR}/rooms/${name}")
  file(MAKE_DIRECTORY "${view}")
  file(CREATE_LINK "${folder}" "${view}/${name}" SYMBOLIC)

  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${folder}/*.cpp")
  list(FILTER sources EXCLUDE REGEX "/src/backend/(cuda|opencl)/")  # Modules of their own.
  add_library(residua_${name} OBJECT ${sources})
  target_include_directories(residua_${name} PUBLIC "${view}" "${PROJECT_SOURCE_DIR}/include")
  list(TRANSFORM room_USES PREPEND residua_)
  target_link_libraries(residua_${name} PUBLIC ${room_USES} fmt::fmt PRIVATE ${room_LIBRARIES})
  set(kind hot)
  set(files_at_a_time 12)
  if(room_COLD)
    set(kind cold)
    set(files_at_a_time 0)
    target_compile_options(residua_${name} PRIVATE $<IF:$<BOOL:${RESIDUA_SANITIZE}>,-Og,${room_COLD}>)
  endif()
  # Files that are compiled together share their templates' instances, which halves the time. So a
  # name in an unnamed namespace must be the only one in its room.
  if(RESIDUA_UNITY_BUILD)
    set_target_properties(residua_${name} PROPERTIES UNITY_BUILD ON
                          UNITY_BUILD_BATCH_SIZE ${files_at_a_time})
    # Highway includes a kernel's file again for each instruction set.
    list(FILTER sources INCLUDE REGEX "/kernels/|_kernel[.]cpp$|/solver[.]cpp$")
    set_source_files_properties(${sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  endif()
  if(NOT OpenMP::OpenMP_CXX IN_LIST room_LIBRARIES)  # Its flags do not fit the compiled headers.
    target_precompile_headers(residua_${name} REUSE_FROM residua_${kind}_headers)
  endif()
endfunction()

# residua_embed(ROOM/FILE STEM|FILENAME PATTERN...) writes a file for a room to include, with a
# {"name", "text"} for each match. So the program needs no file beside it.
function(residua_embed output naming)
  file(GLOB files CONFIGURE_DEPENDS ${ARGN})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  set(entries "")
  foreach(file IN LISTS files)
    cmake_path(GET file ${naming} name)
    file(READ "${file}" text)
    string(APPEND entries "{\"${name}\", R\"embedded(${text})embedded\"},\n")
  endforeach()
  file(CONFIGURE OUTPUT "${PROJECT_BINARY_DIR}/rooms/${output}" CONTENT "@entries@" @ONLY)
endfunction()
