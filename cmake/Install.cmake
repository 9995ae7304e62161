include(CMakePackageConfigHelpers)

# Bundled libraries get a folder of their own, so that they cannot shadow a prefix's others.
set(bundle_folder lib/residua)
set(targets residua residua_internal residua_program)
set_target_properties(residua residua_internal PROPERTIES INSTALL_RPATH "$ORIGIN;$ORIGIN/residua")
set_target_properties(residua_program PROPERTIES INSTALL_RPATH "$ORIGIN/../lib;$ORIGIN/../${bundle_folder}")
# The build tree has the installed layout. With an RPATH of its own, CMake would pad that with empty
# entries, and those mean the current folder.
set_target_properties(${targets} PROPERTIES
                      BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)

if(RESIDUA_BUNDLE_LIBRARIES)
  install(TARGETS ${targets} RUNTIME_DEPENDENCY_SET needed
          LIBRARY DESTINATION lib RUNTIME DESTINATION bin)
  if(TARGET residua_opencl)
    install(TARGETS residua_opencl RUNTIME_DEPENDENCY_SET needed LIBRARY DESTINATION ${bundle_folder})
    install(CODE [[
      file(RPATH_SET FILE "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/lib/residua/libresidua-opencl.so"
           NEW_RPATH "$ORIGIN:$ORIGIN/..")
    ]])
  endif()
  # All but the C library, which must be the machine's own.
  install(RUNTIME_DEPENDENCY_SET needed
          PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|mvec|dl|rt|pthread)[.]so"
          LIBRARY DESTINATION ${bundle_folder})
  # Forget where the libraries came from.
  install(CODE [[
    set(root "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}")
    file(RPATH_SET FILE "${root}/bin/residua" NEW_RPATH "$ORIGIN/../lib:$ORIGIN/../lib/residua")
    foreach(library libresidua libresidua-internal)
      file(RPATH_SET FILE "${root}/lib/${library}.so.0" NEW_RPATH "$ORIGIN:$ORIGIN/residua")
    endforeach()
  ]])
else()
  install(TARGETS ${targets} LIBRARY DESTINATION lib RUNTIME DESTINATION bin)
  if(TARGET residua_opencl)
    install(TARGETS residua_opencl LIBRARY DESTINATION ${bundle_folder})
  endif()
endif()

install(DIRECTORY include/residua DESTINATION include)
install(FILES LICENSE NOTICE README.md DESTINATION share/doc/residua)
install(PROGRAMS benchmarks/gpu-check benchmarks/pytorch_step.py DESTINATION share/residua/benchmarks)
install(DIRECTORY docs examples recipes DESTINATION share/doc/residua)
install(FILES deploy/modulefile DESTINATION share/modulefiles/residua RENAME ${PROJECT_VERSION})
install(FILES deploy/apptainer.def deploy/reframe_check.py DESTINATION share/residua/deploy)

# The program writes these from its table of options, so they cannot fall behind it.
set(kinds man bash zsh)
set(paths man/man1/residua.1 bash-completion/completions/residua zsh/site-functions/_residua)
if(NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR)
  foreach(kind path IN ZIP_LISTS kinds paths)
    cmake_path(GET path PARENT_PATH folder)
    install(CODE "
      set(folder \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/share\")
      file(MAKE_DIRECTORY \"\${folder}/${folder}\")
      execute_process(COMMAND ${CMAKE_CROSSCOMPILING_EMULATOR} \"$<TARGET_FILE:residua_program>\" generate ${kind}
                      OUTPUT_FILE \"\${folder}/${path}\" COMMAND_ERROR_IS_FATAL ANY)")
  endforeach()
endif()

write_basic_package_version_file(residua-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/residua-config.cmake "${PROJECT_BINARY_DIR}/residua-config-version.cmake"
        DESTINATION lib/cmake/residua)
