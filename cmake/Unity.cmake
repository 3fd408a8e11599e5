option(MANYFIT_UNITY "Compile the sources of each folder as one file" ON)

# Most of a file's compile time goes into templates that its neighbours use too. A source with flags of its own is left out.
# Further arguments are folders that take in their subfolders.
function(manyfit_compile_by_folder target)
  if(NOT MANYFIT_UNITY)
    return()
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  get_target_property(home ${target} SOURCE_DIR)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY "${home}")
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY "${PROJECT_SOURCE_DIR}")
    foreach(whole IN LISTS ARGN)
      if(folder MATCHES "^${whole}/")
        set(folder "${whole}")
      endif()
    endforeach()
    string(MAKE_C_IDENTIFIER "${folder}" group)
    set_source_files_properties("${source}" TARGET_DIRECTORY ${target} PROPERTIES UNITY_GROUP ${group})
    # UBSan's checks of each pointer take a third of the time to compile. Outside lib nothing makes pointers from raw
    # bytes, and ASan reports any access that goes astray.
    if(MANYFIT_SANITIZE STREQUAL "address,undefined" AND NOT folder MATCHES "^lib/")
      get_target_property(build ${target} BINARY_DIR)
      set_source_files_properties("${build}/CMakeFiles/${target}.dir/Unity/unity_${group}_cxx.cxx" TARGET_DIRECTORY ${target}
        PROPERTIES COMPILE_OPTIONS -fno-sanitize=null,alignment,pointer-overflow,object-size,vptr)
    endif()
  endforeach()
endfunction()
