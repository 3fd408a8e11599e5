// What vec_avx512.hpp has, for the other instruction sets.
#pragma once

#include "lib/engine/cpu/fused/simd/vec.hpp"

namespace manyfit::cpu::MANYFIT_ISA {

MANYFIT_INLINE Vec mul_add(Vec a, Vec b, Vec c) {
  return natively([](Native x, Native y, Native z) { return xsimd::fma(x, y, z); }, a, b, c);
}

#if defined(__AVX2__) && !defined(MANYFIT_LANES)
// GCC makes two instructions of the general forms. These keep a NaN in their second operand.
MANYFIT_INLINE Vec at_least(Vec x, Vec floor) { return Floats(_mm256_max_ps(floor.lanes, x.lanes)); }
MANYFIT_INLINE Vec at_most(Vec x, Vec ceiling) { return Floats(_mm256_min_ps(ceiling.lanes, x.lanes)); }
#endif

/// `value` where `rectified`, which is never negative, is above zero. Integers compare without taking a multiplier's
/// turn.
MANYFIT_INLINE Vec where_positive(Vec rectified, Vec value) {
  return __builtin_bit_cast(Floats,
                            (__builtin_bit_cast(Mask, rectified.lanes) > 0) & __builtin_bit_cast(Mask, value.lanes));
}

MANYFIT_FROM_XSIMD(exp)
#if defined(__aarch64__) && !defined(MANYFIT_LANES)
/// xsimd refines an estimate, which makes the root of 121 less than 11.
MANYFIT_INLINE Vec sqrt(Vec x) { return Floats(vsqrtq_f32(x.lanes)); }
#else
MANYFIT_FROM_XSIMD(sqrt)
#endif

MANYFIT_INLINE Vec repeat_quad(const float* from) {
#if defined(__AVX2__) && !defined(MANYFIT_LANES)
  return Floats(_mm256_broadcast_ps(reinterpret_cast<const __m128*>(from)));
#else
  Floats values{};
  for (int lane = 0; lane < kLanes; lane += kQuad)
    __builtin_memcpy(reinterpret_cast<float*>(&values) + lane, from, kQuad * sizeof(float));
  return values;
#endif
}

/// The first `count` lanes, and zeros. Nothing past them is touched.
MANYFIT_INLINE Vec load_first(const float* from, int count) {
  Floats values{};
  for (int lane = 0; lane < kLanes; ++lane) values[lane] = lane < count ? from[lane] : 0;
  return values;
}

[[gnu::noinline]] inline void store_first(Vec values, float* to, int count) {
  for (int lane = 0; lane < kLanes; ++lane) {
    if (lane < count) to[lane] = values.lanes[lane];
  }
}

}  // namespace manyfit::cpu::MANYFIT_ISA
