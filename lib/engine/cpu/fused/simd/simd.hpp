// All that kernels and formulas can do with a Vec.
#pragma once

#include <utility>

#include "lib/math/approximations.hpp"

#ifdef __AVX512F__
#include "lib/engine/cpu/fused/simd/vec_avx512.hpp"
#else
#include "lib/engine/cpu/fused/simd/vec_general.hpp"
#endif

namespace manyfit::cpu::MANYFIT_ISA {

MANYFIT_FROM_XSIMD(cos)
MANYFIT_FROM_XSIMD(erf)
MANYFIT_FROM_XSIMD(floor)
MANYFIT_FROM_XSIMD(log)
MANYFIT_FROM_XSIMD(nearbyint)
MANYFIT_FROM_XSIMD(sin)
MANYFIT_FROM_XSIMD(tanh)

/// Versions of xsimd differ in what they make of a base of zero.
MANYFIT_INLINE Vec pow(Vec base, Vec exponent) { return approximations::pow(base, exponent); }

MANYFIT_INLINE Vec fetch(const float* table, int stride, Vec entry) {
  const Mask entries = __builtin_convertvector(entry.lanes, Mask);
  Floats values{};
  for (int lane = 0; lane < kLanes; ++lane) values[lane] = table[ptrdiff_t{entries[lane]} * stride];
  return values;
}

MANYFIT_INLINE void add_to(float* table, int stride, Vec entry, Vec value) {
  const Mask entries = __builtin_convertvector(entry.lanes, Mask);
  const Vec added = select(entry > Vec(0), value, Vec(0));
  for (int lane = 0; lane < kLanes; ++lane) table[ptrdiff_t{entries[lane]} * stride] += added.lanes[lane];
}

/// Keeps the compiler from loading a factor again for each of its products, which would leave the loads no room.
MANYFIT_INLINE Vec in_register(Vec value) {
#if defined(__x86_64__) && !defined(MANYFIT_LANES)
  asm("" : "+v"(value.lanes));
#endif
  return value;
}

/// Stores the first `count` lanes, or all if it is more.
MANYFIT_INLINE void store_some(Vec values, float* to, int64_t count) {
  count >= kLanes ? values.store(to) : store_first(values, to, static_cast<int>(count));
}

/// Calls `body` with 0, 1, ... Count-1 as constants. Arrays of vectors stay in registers only if every index is one.
template <int Count>
MANYFIT_INLINE void unrolled(auto body) {
  [&]<int... Index>(std::integer_sequence<int, Index...>) __attribute__((always_inline)) {
    (body(std::integral_constant<int, Index>{}), ...);
  }
  (std::make_integer_sequence<int, Count>{});
}

/// Calls `body` with `count`, which is from 1 to Most, as a constant.
template <int Most>
MANYFIT_INLINE void with_count(size_t count, auto body) {
  unrolled<Most>([&](auto less) __attribute__((always_inline)) {
    if (count == less + 1) body(std::integral_constant<int, less + 1>{});
  });
}

template <int... Lane>
MANYFIT_INLINE Vec lane_numbers(std::integer_sequence<int, Lane...> /*lanes*/) {
  return Floats{Lane...};
}

/// True in the first `count` lanes.
MANYFIT_INLINE Mask first_lanes(int count) {
  return lane_numbers(std::make_integer_sequence<int, kLanes>{}) < Vec(static_cast<float>(count));
}

}  // namespace manyfit::cpu::MANYFIT_ISA
