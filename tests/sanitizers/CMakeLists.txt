# A second build, in this folder, runs the suites that handle raw memory under ASan and UBSan.
if(NOT MANYFIT_SANITIZE)
  add_test(NAME sanitizers COMMAND "${CMAKE_COMMAND}"
    "-DSOURCE=${PROJECT_SOURCE_DIR}" "-DBUILD=${CMAKE_CURRENT_BINARY_DIR}/build" "-DGENERATOR=${CMAKE_GENERATOR}"
    "-DCOMPILER=${CMAKE_CXX_COMPILER}" "-DLAUNCHER=${CMAKE_CXX_COMPILER_LAUNCHER}" "-DPREFIXES=${CMAKE_PREFIX_PATH}"
    "-DSUITES=core;io;features;conformance;ensemble"
    -P "${CMAKE_CURRENT_SOURCE_DIR}/build_and_run.cmake")
  set_tests_properties(sanitizers PROPERTIES LABELS slow RUN_SERIAL ON TIMEOUT 3000)
endif()
