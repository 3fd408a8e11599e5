# No kernel may spill registers, on any architecture. The library's own build tells, so nothing is compiled twice.
get_property(launcher TARGET manyfit_cuda_kernels PROPERTY CUDA_COMPILER_LAUNCHER)
set_property(TARGET manyfit_cuda_kernels
  PROPERTY CUDA_COMPILER_LAUNCHER "${CMAKE_CURRENT_SOURCE_DIR}/nvcc_with_report.sh" ${launcher})
slow_cuda_test(cuda_no_spills COMMAND "${CMAKE_COMMAND}"
  "-DOBJECTS=$<JOIN:$<TARGET_OBJECTS:manyfit_cuda_kernels>,$<SEMICOLON>>" -P "${CMAKE_CURRENT_SOURCE_DIR}/check.cmake")
