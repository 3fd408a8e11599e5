# Each example checks its own claim, and so is a test too.
function(manyfit_example name)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE manyfit::manyfit)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  add_test(NAME example_${name} COMMAND ${name} ${ARGN})
endfunction()

manyfit_example(ensemble_from_csv
  "${CMAKE_CURRENT_SOURCE_DIR}/data/houses.csv" "${CMAKE_CURRENT_SOURCE_DIR}/data/new_houses.csv")
manyfit_example(hundred_seeds)
if(NOT "$ENV{MANYFIT_DATA}" STREQUAL "")
  set(sets "$ENV{MANYFIT_DATA}/uci")
else()
  set(sets "${default_data}/uci")
endif()
manyfit_example(deep_ensembles "${sets}")
set_tests_properties(example_deep_ensembles PROPERTIES LABELS real-data)
if(NOT EXISTS "${sets}")  # public data is not part of the project
  set_tests_properties(example_deep_ensembles PROPERTIES DISABLED ON)
endif()
manyfit_example(stack_with_own_loss)
manyfit_example(ask_and_tell "${CMAKE_CURRENT_SOURCE_DIR}/data/houses.csv")
