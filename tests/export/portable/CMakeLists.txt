add_library(export_gallery STATIC gallery.cpp)
target_link_libraries(export_gallery PUBLIC manyfit manyfit_internals)

manyfit_test(export_portable SOURCES c_header_test.cpp export_command_test.cpp)
target_link_libraries(export_portable_test PRIVATE export_gallery cli_test_support)
target_compile_definitions(export_portable_test PRIVATE MANYFIT_CXX="${CMAKE_CXX_COMPILER}")

manyfit_test(export_markup SOURCES markup_test.cpp LABELS real-data)
target_link_libraries(export_markup_test PRIVATE cli_test_support)
target_compile_definitions(export_markup_test PRIVATE MANYFIT_CXX="${CMAKE_CXX_COMPILER}")

add_executable(write_gallery write_gallery.cpp)
target_link_libraries(write_gallery PRIVATE export_gallery)
set_target_properties(write_gallery PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/bin")

set(MANYFIT_PYTHON python3 CACHE STRING "A Python with the packages that the slow tests need")
foreach(name onnx npz)
  add_test(NAME export_${name} COMMAND "${MANYFIT_PYTHON}" -B "${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.py"
    $<TARGET_FILE:manyfit_program> $<TARGET_FILE:write_gallery>)
  set_tests_properties(export_${name} PROPERTIES
    LABELS slow SKIP_REGULAR_EXPRESSION "SKIPPED: " ENVIRONMENT CUDA_VISIBLE_DEVICES=-1)
endforeach()
add_test(NAME export_markup_python
  COMMAND "${MANYFIT_PYTHON}" "${CMAKE_CURRENT_SOURCE_DIR}/markup_test.py" $<TARGET_FILE:manyfit_program>)
set_tests_properties(export_markup_python PROPERTIES
  LABELS "slow;real-data" SKIP_REGULAR_EXPRESSION "SKIPPED: " ENVIRONMENT CUDA_VISIBLE_DEVICES=-1)
