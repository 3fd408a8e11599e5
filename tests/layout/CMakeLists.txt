manyfit_test(layout SOURCES layout_test.cpp)

# The libc++ of macOS 15 has std::from_chars only for integers. Those are inline, so any that is linked reads a float.
add_test(NAME floats_are_read_by_fast_float COMMAND "${CMAKE_NM}" --undefined-only
  $<TARGET_FILE:manyfit> $<TARGET_FILE:manyfit_commands> $<TARGET_FILE:manyfit_program>
  $<$<TARGET_EXISTS:manyfit_python>:$<TARGET_FILE:manyfit_python>> COMMAND_EXPAND_LISTS)
set_tests_properties(floats_are_read_by_fast_float PROPERTIES FAIL_REGULAR_EXPRESSION "from_chars")
