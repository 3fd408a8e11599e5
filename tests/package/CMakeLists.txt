if(NOT MANYFIT_SANITIZE)  # a user's project would not link a sanitizer's runtime
  add_test(NAME package COMMAND "${CMAKE_COMMAND}"
    "-DBUILD=${PROJECT_BINARY_DIR}" "-DVERSION=${PROJECT_VERSION}" "-DGENERATOR=${CMAKE_GENERATOR}"
    "-DCOMPILER=${CMAKE_CXX_COMPILER}" "-DPREFIXES=${CMAKE_PREFIX_PATH};$ENV{CMAKE_PREFIX_PATH}"
    -P "${CMAKE_CURRENT_SOURCE_DIR}/install_and_use.cmake")
endif()

add_test(NAME missing_library COMMAND "${CMAKE_COMMAND}" -E env --unset=CONDA_PREFIX
  "${CMAKE_COMMAND}" -S "${PROJECT_SOURCE_DIR}" -B missing_library "-G${CMAKE_GENERATOR}"
  "-DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}" -DCMAKE_DISABLE_FIND_PACKAGE_TBB=ON -DCMAKE_DISABLE_FIND_PACKAGE_CLI11=ON)
set_tests_properties(missing_library PROPERTIES PASS_REGULAR_EXPRESSION
  "\n +((sudo )?apt-get install libtbb-dev libcli11-dev|conda install --channel conda-forge tbb-devel cli11)\n")

add_library(neighbour MODULE neighbour.cpp)
target_link_libraries(neighbour PRIVATE TBB::tbb ${CMAKE_DL_LIBS})
manyfit_pytest(wheel FILES wheel_test.py NEEDS auditwheel pandas pip scikit_build_core sklearn LABELS slow)
