# A second build, in this folder, runs the library's suites under ASan and UBSan.
if(MANYFIT_SANITIZE)
  return()
endif()

set(suites "")
foreach(folder core io features graph conformance ensemble)
  get_directory_property(tests DIRECTORY ../${folder} TESTS)
  foreach(test IN LISTS tests)
    if(TARGET ${test}_test)
      list(APPEND suites ${test})
    endif()
  endforeach()
endforeach()

add_test(NAME sanitizers COMMAND "${CMAKE_COMMAND}"
  "-DSOURCE=${PROJECT_SOURCE_DIR}" "-DBUILD=${CMAKE_CURRENT_BINARY_DIR}/build" "-DGENERATOR=${CMAKE_GENERATOR}"
  "-DCOMPILER=${CMAKE_CXX_COMPILER}" "-DLAUNCHER=${CMAKE_CXX_COMPILER_LAUNCHER}" "-DPREFIXES=${CMAKE_PREFIX_PATH}"
  "-DSUITES=${suites}" -P "${CMAKE_CURRENT_SOURCE_DIR}/build_and_run.cmake")
# It starts first, and its build takes what the other tests leave of the cores.
set_tests_properties(sanitizers PROPERTIES LABELS slow COST 1000 TIMEOUT 4000)
