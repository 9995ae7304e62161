# The project that pip builds. It has Residua built and installed as ./run would, and then compiles
# the Python module against that installation, as any user of the C++ library would.
cmake_minimum_required(VERSION 3.26)

cmake_path(SET root NORMALIZE "${CMAKE_CURRENT_SOURCE_DIR}/../..")
set(staged "${CMAKE_CURRENT_BINARY_DIR}/staged")
execute_process(COMMAND "${root}/scripts/stage-for-wheel.sh" "${staged}" RESULT_VARIABLE failed
                OUTPUT_VARIABLE CMAKE_CXX_COMPILER OUTPUT_STRIP_TRAILING_WHITESPACE)
if(failed)
  message(FATAL_ERROR "Residua could not be built, for the reason above. Building it needs Linux, bash, "
                      "and micromamba, mamba or conda on PATH, or else Debian's packages.")
endif()

project(residua_python LANGUAGES CXX)
find_package(residua REQUIRED PATHS "${staged}" NO_DEFAULT_PATH)
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_native STABLE_ABI NB_SUPPRESS_WARNINGS NB_DOMAIN residua native.cpp)
target_link_libraries(_native PRIVATE residua::residua)
target_compile_options(_native PRIVATE -Wall -Wextra -Wshadow $<$<BOOL:$ENV{CI}>:-Werror>)

install(TARGETS _native LIBRARY DESTINATION residua)
install(FILES _residua_program.py DESTINATION .)
install(FILES "${staged}/_options.py" DESTINATION residua)
install(DIRECTORY "${staged}/bin" "${staged}/lib" "${staged}/share" DESTINATION residua
        USE_SOURCE_PERMISSIONS PATTERN cmake EXCLUDE)
install(CODE "execute_process(COMMAND \"${Python_EXECUTABLE}\" \"${root}/scripts/isolate_libraries.py\"
                              \"\${CMAKE_INSTALL_PREFIX}/residua\" \"${CMAKE_STRIP}\" COMMAND_ERROR_IS_FATAL ANY)")
