# What a wheel holds beside the Python files: the extension, the program, and the libraries that they need and a Linux
# system may lack, oneTBB above all.
set_target_properties(manyfit_python PROPERTIES INSTALL_RPATH "$ORIGIN/lib")
set_target_properties(manyfit_program PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")

install(TARGETS manyfit_python manyfit_program RUNTIME_DEPENDENCY_SET carried
  LIBRARY DESTINATION manyfit COMPONENT wheel
  RUNTIME DESTINATION manyfit/bin COMPONENT wheel)
install(RUNTIME_DEPENDENCY_SET carried
  PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+|z)\\.so"
  LIBRARY DESTINATION manyfit/lib COMPONENT wheel)

# A wheel has no links, so a library keeps only the name that it is asked for by.
install(CODE [[
  file(GLOB libraries "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/manyfit/lib/*")
  foreach(library IN LISTS libraries)
    if(IS_SYMLINK "${library}")
      file(REAL_PATH "${library}" real)
      file(RENAME "${real}" "${library}")
    endif()
  endforeach()
]] COMPONENT wheel)

# The libraries' licences go with them, as the packages that the build used state them.
set(licenses "${SKBUILD_METADATA_DIR}/licenses")
foreach(package IN ITEMS libtbb-dev libfmt-dev libtomlplusplus-dev nlohmann-json3-dev libfast-float-dev libeigen3-dev
                         libxsimd-dev libcli11-dev)
  install(FILES "/usr/share/doc/${package}/copyright" DESTINATION "${licenses}/${package}" OPTIONAL COMPONENT wheel)
endforeach()
install(FILES /usr/share/common-licenses/Apache-2.0 /usr/share/common-licenses/MPL-2.0
  DESTINATION "${licenses}" OPTIONAL COMPONENT wheel)
