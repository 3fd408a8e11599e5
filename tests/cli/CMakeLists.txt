# These tests run the program as its users do.
add_library(cli_test_support STATIC shell.cpp)
target_link_libraries(cli_test_support PUBLIC manyfit_internals)
target_compile_definitions(cli_test_support PRIVATE MANYFIT_PROGRAM="$<TARGET_FILE:manyfit_program>")
add_dependencies(cli_test_support manyfit_program)

manyfit_test(cli SOURCES bad_input_test.cpp flags_test.cpp lost_work_test.cpp networks_test.cpp results_test.cpp
  statistics_test.cpp streams_test.cpp sweep_test.cpp terminal_test.cpp)
manyfit_test(cli_long_runs SOURCES data_split_test.cpp long_runs_test.cpp tight_memory_test.cpp)
manyfit_test(cli_penguins SOURCES penguins_test.cpp LABELS real-data)
target_link_libraries(cli_test PRIVATE cli_test_support)
target_link_libraries(cli_long_runs_test PRIVATE cli_test_support)
target_link_libraries(cli_penguins_test PRIVATE cli_test_support)

add_test(NAME run_script COMMAND bash "${CMAKE_CURRENT_SOURCE_DIR}/run_script_test.sh" "${PROJECT_SOURCE_DIR}")
