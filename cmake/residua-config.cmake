# Gives find_package(residua) the target residua::residua. It needs no other package.
if(TARGET residua::residua)
  return()
endif()

function(_residua_import prefix)
  add_library(residua::residua SHARED IMPORTED)
  set_target_properties(residua::residua PROPERTIES
    IMPORTED_LOCATION "${prefix}/lib/libresidua.so.0"
    INTERFACE_INCLUDE_DIRECTORIES "${prefix}/include"
    INTERFACE_LINK_OPTIONS "LINKER:-rpath-link,${prefix}/lib:${prefix}/lib/residua"
    INTERFACE_COMPILE_FEATURES cxx_std_20)

  # A process has one libstdc++, so it must be the newer of the bundled one and the compiler's.
  file(GLOB bundled "${prefix}/lib/residua/libstdc++.so.6.*")
  if(NOT bundled)
    return()
  endif()
  execute_process(COMMAND "${CMAKE_CXX_COMPILER}" -print-file-name=libstdc++.so
                  OUTPUT_VARIABLE own OUTPUT_STRIP_TRAILING_WHITESPACE)
  get_filename_component(own "${own}" REALPATH)
  string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+$" own_version "${own}")
  string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+$" bundled_version "${bundled}")
  if(NOT own_version VERSION_GREATER bundled_version)
    set_target_properties(residua::residua PROPERTIES INTERFACE_LINK_LIBRARIES "${bundled}")
  endif()
endfunction()

get_filename_component(_residua_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
_residua_import("${_residua_prefix}")
unset(_residua_prefix)
