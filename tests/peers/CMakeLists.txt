foreach(name pytorch pytorch_layers)
  add_test(NAME ${name}
    COMMAND "${MANYFIT_PYTHON}" "${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.py" $<TARGET_FILE:manyfit_program>)
  set_tests_properties(${name} PROPERTIES LABELS slow SKIP_REGULAR_EXPRESSION "SKIPPED: ")
endforeach()
