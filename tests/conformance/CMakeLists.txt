# The suite is compiled once. A program runs it by linking it with a definition of candidates().
add_library(conformance_suite OBJECT
  problem.cpp gradient_test.cpp independence_test.cpp open_step_test.cpp training_test.cpp)
target_link_libraries(conformance_suite PUBLIC test_support)

manyfit_test(conformance SOURCES cpu_candidates.cpp $<TARGET_OBJECTS:conformance_suite>)
