# A module for each MPI family. Neither needs MPI to build: libresidua loads the launcher's own
# library before it.
set(source "${PROJECT_SOURCE_DIR}/src/comm/mpi/module.c")
set_source_files_properties("${source}" PROPERTIES LANGUAGE CXX)
foreach(family openmpi mpich)
  string(TOUPPER ${family} abi)
  add_library(residua_${family} MODULE "${source}")
  target_compile_definitions(residua_${family} PRIVATE RESIDUA_${abi}_ABI)
  set_target_properties(residua_${family} PROPERTIES OUTPUT_NAME residua-${family} SKIP_BUILD_RPATH ON
                        LIBRARY_OUTPUT_DIRECTORY "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/residua")
  add_dependencies(residua_program residua_${family})
  install(TARGETS residua_${family} LIBRARY DESTINATION lib/residua)
endforeach()
install(FILES "${source}" src/comm/mpi/table.h DESTINATION share/residua/mpi)
