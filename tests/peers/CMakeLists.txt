set(MANYFIT_PYTHON python3 CACHE STRING "A Python with numpy, safetensors and torch")
add_test(NAME pytorch
  COMMAND "${MANYFIT_PYTHON}" "${CMAKE_CURRENT_SOURCE_DIR}/pytorch_test.py" $<TARGET_FILE:manyfit_program>)
set_tests_properties(pytorch PROPERTIES LABELS slow SKIP_REGULAR_EXPRESSION "SKIPPED: ")
