// The operations that AVX-512 does better than xsimd asks it to: version 8 does not even fuse at this width.
#pragma once

#include "lib/engine/cpu/fused/simd/vec.hpp"

namespace manyfit::cpu::MANYFIT_ISA {

MANYFIT_INLINE Vec mul_add(Vec a, Vec b, Vec c) { return Floats(_mm512_fmadd_ps(a.lanes, b.lanes, c.lanes)); }

// These keep a NaN in their second operand.
MANYFIT_INLINE Vec at_least(Vec x, Vec floor) { return Floats(_mm512_max_ps(floor.lanes, x.lanes)); }
MANYFIT_INLINE Vec at_most(Vec x, Vec ceiling) { return Floats(_mm512_min_ps(ceiling.lanes, x.lanes)); }

MANYFIT_INLINE Vec where_positive(Vec rectified, Vec value) { return select(rectified > Vec(0), value, Vec(0)); }

/// 2^n e^r, with r within half of log 2. The polynomial is a minimax fit, good to 4e-9 before rounding.
MANYFIT_INLINE Vec exp(Vec x) {
  const Vec rounder(0x1.8p23F);
  x = at_most(at_least(x, Vec(-110)), Vec(110));  // both are beyond what a float holds
  const Vec n = mul_add(x, Vec(1.44269504F), rounder) - rounder;
  const Vec r = mul_add(n, Vec(1.90465430e-9F), mul_add(n, Vec(-0.693147182F), x));
  Vec series(1.38144669e-3F);
  for (const float term : {8.36878055e-3F, 4.16683942e-2F, 1.66665201e-1F, 4.99999934e-1F, 1.0F, 1.0F}) {
    series = mul_add(series, r, Vec(term));
  }
  return Floats(_mm512_scalef_ps(series.lanes, n.lanes));
}

/// A 14-bit estimate and one step of Newton's method: good to the last bit but one. The exact root would hold the
/// divider for longer than all else in Adam takes.
MANYFIT_INLINE Vec sqrt(Vec x) {
  constexpr int kKeepZeroAndInfinity = 0x10'0100;
  const Vec inverse = Floats(_mm512_rsqrt14_ps(x.lanes));
  const Vec rough = x * inverse;
  const Vec root = mul_add(mul_add(-rough, rough, x), inverse * Vec(0.5F), rough);
  return Floats(_mm512_fixupimm_ps(root.lanes, x.lanes, _mm512_set1_epi32(kKeepZeroAndInfinity), 0));
}

MANYFIT_INLINE Vec repeat_quad(const float* from) { return Floats(_mm512_broadcast_f32x4(_mm_loadu_ps(from))); }

MANYFIT_INLINE Vec load_first(const float* from, int count) {
  return Floats(_mm512_maskz_loadu_ps((1 << count) - 1, from));
}

MANYFIT_INLINE void store_first(Vec values, float* to, int count) {
  _mm512_mask_storeu_ps(to, (1 << count) - 1, values.lanes);
}

}  // namespace manyfit::cpu::MANYFIT_ISA
