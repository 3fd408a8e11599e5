foreach(name pytorch pytorch_layers)
  add_test(NAME ${name}
    COMMAND "${MANYFIT_PYTHON}" "${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.py" $<TARGET_FILE:manyfit_program>)
  set_tests_properties(${name} PROPERTIES LABELS slow SKIP_REGULAR_EXPRESSION "SKIPPED: ")
endforeach()

add_executable(save_networks save_networks.cpp)
target_link_libraries(save_networks PRIVATE manyfit manyfit_internals)
set_target_properties(save_networks PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/bin")
manyfit_pytest(layers_of_graphs FILES layers_of_graphs_test.py NEEDS safetensors torch LABELS slow)
