#pragma once

// Marks a function that kernels share with the rest of the program. It compiles for a CUDA thread too, and it is always
// inlined, so that the linker can never pick a copy that was built for an instruction set the machine lacks.
#ifdef __CUDACC__
#define MANYFIT_INLINE __host__ __device__ __forceinline__
#else
#define MANYFIT_INLINE [[gnu::always_inline]] inline
#endif

namespace manyfit {

/// std::min and std::max are not always inlined, and are not for a CUDA thread.
template <class T>
MANYFIT_INLINE constexpr T smaller(T a, T b) {
  return b < a ? b : a;
}

template <class T>
MANYFIT_INLINE constexpr T larger(T a, T b) {
  return b > a ? b : a;
}

}  // namespace manyfit
