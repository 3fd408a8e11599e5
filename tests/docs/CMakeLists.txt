# The manual's opening examples and links. The one example in C++ is built here, straight from its page.
set(page "${PROJECT_SOURCE_DIR}/docs/library.md")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${page}")
file(READ "${page}" text)
if(NOT text MATCHES "```cpp\n([^`]*)```")
  message(FATAL_ERROR "${page} has no example in C++.")
endif()
file(CONFIGURE OUTPUT library_example.cpp CONTENT "@CMAKE_MATCH_1@" @ONLY)

add_executable(library_example "${CMAKE_CURRENT_BINARY_DIR}/library_example.cpp")
target_link_libraries(library_example PRIVATE manyfit::manyfit)
set_target_properties(library_example PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/bin"
  EXPORT_COMPILE_COMMANDS OFF)  # clang-tidy's rules are not for a page of the manual

manyfit_pytest(docs FILES manual_test.py NEEDS pandas safetensors sklearn)
