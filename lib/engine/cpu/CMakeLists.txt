target_sources(manyfit PRIVATE
  cpu_backend.cpp fused/fused_engine.cpp fused/instruction_sets.cpp fused/profile.cpp stacked/stacked_engine.cpp
  fused/open/halves.cpp fused/open/tape.cpp)
if(MANYFIT_SANITIZE)  # Eigen crawls unless it is inlined
  set_source_files_properties(stacked/stacked_engine.cpp TARGET_DIRECTORY manyfit PROPERTIES COMPILE_OPTIONS -O1)
endif()

# manyfit_kernels(ISA flags...) compiles the fused kernels as the object library kernels_ISA.
function(manyfit_kernels isa)
  add_library(kernels_${isa} OBJECT "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/fused/kernels.cpp"
    "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/fused/tensors/tensor_kernels.cpp")
  target_link_libraries(kernels_${isa} PRIVATE manyfit_internals)
  target_compile_definitions(kernels_${isa} PRIVATE MANYFIT_ISA=${isa} MANYFIT_ISA_NAME="${isa}")
  # Always optimised, so that shared functions are inlined. Only mul_add may fuse: were the compiler to choose, one sum
  # could round differently in two tile shapes.
  set(level -O3)
  if(MANYFIT_SANITIZE)
    # Checks of each pointer and scope make the unrolled tiles five times slower to compile. Accesses are still checked.
    set(level -O1 -fno-sanitize=null,pointer-overflow,object-size -fno-sanitize-address-use-after-scope)
  endif()
  target_compile_options(kernels_${isa} PRIVATE ${level} -ffp-contract=off -fno-math-errno ${ARGN})
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  set(instruction_sets baseline avx2 avx512)
  target_sources(manyfit PRIVATE
    fused/generated/assembler.cpp fused/generated/elementary.cpp fused/generated/expression.cpp fused/generated/map.cpp
    fused/generated/nest.cpp fused/generated/product.cpp fused/generated/registers.cpp fused/generated/routines.cpp)
  manyfit_kernels(baseline)
  manyfit_kernels(avx2 -mavx2 -mfma -mtune=haswell)
  manyfit_kernels(avx512 -mavx2 -mfma -mavx512f -mavx512cd -mavx512dq -mavx512bw -mavx512vl -mprefer-vector-width=512
    $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)  # GCC 12 warns of its own intrinsics
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  set(instruction_sets neon)
  target_sources(manyfit PRIVATE fused/generated/without_routines.cpp)
  manyfit_kernels(neon)
else()
  message(FATAL_ERROR "manyfit builds for x86-64 and 64-bit Arm, not for ${CMAKE_SYSTEM_PROCESSOR}.")
endif()

foreach(isa IN LISTS instruction_sets)
  target_sources(manyfit PRIVATE $<TARGET_OBJECTS:kernels_${isa}>)
endforeach()
