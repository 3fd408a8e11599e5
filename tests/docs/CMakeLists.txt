# The manual's opening examples and links. The examples in C++ are built here, straight from their pages.
foreach(name library graphs)
  set(page "${PROJECT_SOURCE_DIR}/docs/${name}.md")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${page}")
  file(READ "${page}" text)
  if(NOT text MATCHES "```cpp\n([^`]*)```")
    message(FATAL_ERROR "${page} has no example in C++.")
  endif()
  file(CONFIGURE OUTPUT ${name}_example.cpp CONTENT "@CMAKE_MATCH_1@" @ONLY)

  add_executable(${name}_example "${CMAKE_CURRENT_BINARY_DIR}/${name}_example.cpp")
  target_link_libraries(${name}_example PRIVATE manyfit::manyfit)
  set_target_properties(${name}_example PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/bin"
    EXPORT_COMPILE_COMMANDS OFF)  # clang-tidy's rules are not for a page of the manual
endforeach()

manyfit_pytest(docs FILES manual_test.py text_test.py NEEDS pandas safetensors sklearn)
