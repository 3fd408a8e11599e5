# The suite is compiled once. A program runs it by linking it with a definition of candidates().
add_library(conformance_suite OBJECT
  problem.cpp gradient_test.cpp independence_test.cpp open_step_test.cpp replicas_test.cpp training_test.cpp)
target_link_libraries(conformance_suite PUBLIC test_support)

manyfit_test(conformance SOURCES cpu_candidates.cpp $<TARGET_OBJECTS:conformance_suite>)

# AVX-512's tiles, panels and shuffles on the baseline's instructions, so that they are tested on any machine.
if(NOT MANYFIT_SANITIZE)
  manyfit_kernels(sixteen_lanes -DMANYFIT_LANES=16 -O1 -Wno-psabi)
  target_sources(conformance_test PRIVATE $<TARGET_OBJECTS:kernels_sixteen_lanes>)
  target_compile_definitions(conformance_test PRIVATE MANYFIT_SIXTEEN_LANES)
endif()
