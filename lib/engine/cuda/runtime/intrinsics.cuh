// All that kernels use and plain C++ cannot spell. Built without nvcc, they get these from the tests' emulator.
#pragma once

#include <cstdint>

#include <cuda_runtime_api.h>

namespace manyfit::cuda {

#ifdef __CUDACC__

/// The block's shared memory, aligned to 16 bytes. Its size is given at launch.
__device__ __forceinline__ float* shared_memory() {
  extern __shared__ float4 memory[];
  return reinterpret_cast<float*>(memory);
}

/// What the runtime knows a kernel by.
template <class Arguments>
const void* entry_point(void (*kernel)(Arguments)) {
  return reinterpret_cast<const void*>(kernel);
}

/// Rounds to 10 bits of mantissa. Tensor cores would otherwise truncate, which biases every sum towards zero.
__device__ __forceinline__ uint32_t to_tf32(float value) {
  uint32_t bits = 0;
#if __CUDA_ARCH__ >= 900
  asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));  // one instruction, where the older form takes two
#elif __CUDA_ARCH__ >= 800
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
#endif
  return bits;
}

/// A whole warp adds A[16][8] B[8][8] to C[16][8] on a tensor core. With g = lane / 4 and t = lane % 4, a lane holds
///   a = A[g][t], A[g + 8][t], A[g][t + 4], A[g + 8][t + 4]
///   b = B[t][g], B[t + 4][g]
///   c = C[g][2t], C[g][2t + 1], C[g + 8][2t], C[g + 8][2t + 1]
__device__ __forceinline__ void mma_tf32(float (&c)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]) {
#if __CUDA_ARCH__ >= 800
  asm volatile(
      "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
#else
  __trap();  // TF32 is never chosen for such a device
#endif
}

/// Starts to copy 1 or 4 floats, aligned to their size, from device memory to shared memory.
template <int kCount>
__device__ __forceinline__ void copy_async(float* to, const float* from) {
#if __CUDA_ARCH__ >= 800
  const auto address = static_cast<uint32_t>(__cvta_generic_to_shared(to));
  if constexpr (kCount == 4) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address), "l"(from) : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(address), "l"(from) : "memory");
  }
#else
  if constexpr (kCount == 4) {
    *reinterpret_cast<float4*>(to) = *reinterpret_cast<const float4*>(from);
  } else {
    *to = *from;
  }
#endif
}

/// Waits for this thread's copies. Others may read them after the next barrier.
__device__ __forceinline__ void await_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

#else

float* shared_memory();
template <class Arguments>
const void* entry_point(void (*kernel)(Arguments));
uint32_t to_tf32(float value);
void mma_tf32(float (&c)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]);
template <int kCount>
void copy_async(float* to, const float* from);
void await_copies();

#endif

}  // namespace manyfit::cuda
