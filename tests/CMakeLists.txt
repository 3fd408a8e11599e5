find_package(Catch2 REQUIRED)

# Test code is compiled lightly: the time goes into the library that it calls. Programs and libraries can share a
# precompiled header only if all have -fPIC.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-O0;-fPIC>")

add_library(test_support INTERFACE)
target_link_libraries(test_support INTERFACE manyfit_internals)
target_compile_definitions(test_support INTERFACE
  MANYFIT_SOURCE_DIR="${PROJECT_SOURCE_DIR}" MANYFIT_DEFAULT_DATA="${default_data}" CATCH_CONFIG_FAST_COMPILE)
if(Catch2_VERSION VERSION_GREATER_EQUAL 3)
  target_link_libraries(test_support INTERFACE Catch2::Catch2WithMain)
else()
  add_library(catch2_main STATIC support/catch2_main.cpp)
  target_link_libraries(catch2_main PUBLIC Catch2::Catch2)
  target_compile_definitions(catch2_main PRIVATE CATCH_CONFIG_FAST_COMPILE)
  target_compile_options(catch2_main PRIVATE -fno-sanitize=all)
  target_link_libraries(test_support INTERFACE catch2_main)
endif()

# Holds the precompiled headers of all suites.
add_library(test_headers OBJECT support/catch.cpp)
target_link_libraries(test_headers PRIVATE manyfit test_support)
manyfit_precompile(test_headers "${CMAKE_CURRENT_SOURCE_DIR}/support/catch.hpp")

# manyfit_test(NAME SOURCES files... [LABELS labels...]) builds NAME_test and runs it as the test NAME.
# A test that prints "SKIPPED: reason" is reported as skipped.
function(manyfit_test name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LABELS" ${ARGN})
  add_executable(${name}_test ${ARG_SOURCES})
  target_link_libraries(${name}_test PRIVATE manyfit test_support)
  manyfit_compile_by_folder(${name}_test)
  if(MANYFIT_UNITY)
    target_precompile_headers(${name}_test REUSE_FROM test_headers)
  endif()
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/bin")
  add_test(NAME ${name} COMMAND ${name}_test)
  set_tests_properties(${name} PROPERTIES LABELS "${ARG_LABELS}" SKIP_REGULAR_EXPRESSION "SKIPPED: ")
  if(NOT gpu IN_LIST ARG_LABELS)  # so that `auto` means the same on every machine
    set_tests_properties(${name} PROPERTIES ENVIRONMENT CUDA_VISIBLE_DEVICES=-1)
  endif()
endfunction()

# manyfit_pytest(NAME FILES files... NEEDS modules... [LABELS labels...]) runs pytest with the built package. It is
# skipped if the package or one of the modules is absent.
function(manyfit_pytest name)
  cmake_parse_arguments(ARG "" "" "FILES;NEEDS;LABELS" ${ARGN})
  list(JOIN ARG_NEEDS "," needs)
  if(MANYFIT_HAS_NANOBIND)
    add_test(NAME ${name} WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
      COMMAND "${MANYFIT_PYTHON}" "${PROJECT_SOURCE_DIR}/tests/python/pytest_or_skip.py" ${needs} ${ARG_FILES})
  else()
    add_test(NAME ${name} COMMAND "${CMAKE_COMMAND}" -E echo
      "SKIPPED: the Python package is not built. It needs a MANYFIT_PYTHON with nanobind and Python's headers.")
  endif()
  set_tests_properties(${name} PROPERTIES LABELS "${ARG_LABELS}" SKIP_REGULAR_EXPRESSION "SKIPPED: " ENVIRONMENT
    "PYTHONPATH=${PROJECT_BINARY_DIR}/python;MANYFIT_BUILD=${PROJECT_BINARY_DIR};CUDA_VISIBLE_DEVICES=-1")
endfunction()

add_subdirectory(core)
add_subdirectory(io)
add_subdirectory(features)
add_subdirectory(math)
add_subdirectory(graph)
add_subdirectory(conformance)
add_subdirectory(instruction_sets)
add_subdirectory(ensemble)
add_subdirectory(known_answers)
add_subdirectory(pinned)
add_subdirectory(cli)
add_subdirectory(machines)
add_subdirectory(ranks)
add_subdirectory(export)
add_subdirectory(formats)
add_subdirectory(peers)
add_subdirectory(python)
add_subdirectory(docs)
add_subdirectory(layout)
add_subdirectory(package)
add_subdirectory(fuzz)
add_subdirectory(sanitizers)
add_subdirectory(cuda)
add_subdirectory(bench)

# Never built: it tells clang-tidy how to read the files that only other builds compile.
add_library(compiled_elsewhere OBJECT EXCLUDE_FROM_ALL
  fuzz/fuzz_csv.cpp fuzz/fuzz_graph.cpp fuzz/fuzz_model.cpp fuzz/fuzz_network.cpp fuzz/fuzz_numpy.cpp
  fuzz/fuzz_stack.cpp fuzz/write_seeds.cpp instruction_sets/neon/one_thread.cpp package/consumer/consumer.cpp)
target_link_libraries(compiled_elsewhere PRIVATE manyfit test_support)
