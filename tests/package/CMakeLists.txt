if(NOT MANYFIT_SANITIZE)  # a user's project would not link a sanitizer's runtime
  add_test(NAME package COMMAND "${CMAKE_COMMAND}"
    "-DBUILD=${PROJECT_BINARY_DIR}" "-DVERSION=${PROJECT_VERSION}" "-DGENERATOR=${CMAKE_GENERATOR}"
    "-DCOMPILER=${CMAKE_CXX_COMPILER}" "-DPREFIXES=${CMAKE_PREFIX_PATH};$ENV{CMAKE_PREFIX_PATH}"
    -P "${CMAKE_CURRENT_SOURCE_DIR}/install_and_use.cmake")
endif()
