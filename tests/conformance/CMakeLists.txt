# The suite is compiled once. A program runs it by linking it with a definition of candidates().
add_library(conformance_suite OBJECT
  graph_problem.cpp problem.cpp bytes_test.cpp elementary_test.cpp extras_test.cpp gradient_test.cpp
  independence_test.cpp kernel_paths_test.cpp lowered_axes_test.cpp open_step_test.cpp primitives_test.cpp
  random_graphs_test.cpp replicas_test.cpp scans_test.cpp training_test.cpp windows_test.cpp)
target_link_libraries(conformance_suite PUBLIC test_support)
manyfit_compile_by_folder(conformance_suite)

manyfit_test(conformance SOURCES cpu_candidates.cpp turns_test.cpp $<TARGET_OBJECTS:conformance_suite>)

# AVX-512's tiles, panels and shuffles on the baseline's instructions, so that they are tested on any machine. They
# are slow to compile, so a machine that can run the real ones goes without.
include(CheckSourceRuns)
check_source_runs(CXX [[int main() { return !__builtin_cpu_supports("avx512bw"); }]] MANYFIT_RUNS_AVX512)
if(NOT MANYFIT_SANITIZE AND NOT MANYFIT_RUNS_AVX512)
  manyfit_kernels(sixteen_lanes -DMANYFIT_LANES=16 -Og -Wno-psabi)
  target_sources(conformance_test PRIVATE $<TARGET_OBJECTS:kernels_sixteen_lanes>)
  target_compile_definitions(conformance_test PRIVATE MANYFIT_SIXTEEN_LANES)
elseif(TARGET kernels_avx512 AND NOT MANYFIT_RUNS_AVX512)
  target_compile_options(kernels_avx512 PRIVATE -Og -fno-sanitize=all)  # only linked: sanitizers would find nothing
endif()
