# A folder of its own, because in the one above the kernels count as C++.
add_library(kernels_without_spills OBJECT EXCLUDE_FROM_ALL ${kernels})
target_include_directories(kernels_without_spills PRIVATE "${PROJECT_SOURCE_DIR}")
target_compile_options(kernels_without_spills PRIVATE ${MANYFIT_NVCC_FLAGS} -Xptxas=--warn-on-spills,--warning-as-error)
set_target_properties(kernels_without_spills PROPERTIES CUDA_ARCHITECTURES "${MANYFIT_CUDA_ARCHITECTURES}")
