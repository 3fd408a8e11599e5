// A vector of floats, for the instruction set that this translation unit is compiled for.
//
// Arithmetic and shuffles are the compiler's vector extensions, which mean the same at any width; the rest is xsimd's.
// So the tests can run AVX-512's shapes on any machine, by asking for more lanes than the hardware has.
#pragma once

#include <cstdint>
#include <utility>

// Each build gets its own copy of xsimd's inline functions, as it does of ours.
#define MANYFIT_JOIN_TOKENS(a, b) a##b
#define MANYFIT_JOIN(a, b) MANYFIT_JOIN_TOKENS(a, b)
#define xsimd MANYFIT_JOIN(xsimd_, MANYFIT_ISA)  // NOLINT(readability-identifier-naming)
#include <xsimd/xsimd.hpp>

#include "lib/core/portable.hpp"

namespace manyfit::cpu::MANYFIT_ISA {

using Native = xsimd::batch<float>;

#ifdef MANYFIT_LANES
constexpr int kLanes = MANYFIT_LANES;
#else
constexpr int kLanes = Native::size;
#endif

#ifdef __aarch64__
constexpr int kRegisters = 32;
#else
constexpr int kRegisters = kLanes == 16 ? 32 : 16;
#endif

using Floats = float __attribute__((vector_size(kLanes * sizeof(float))));
typedef Floats UnalignedFloats __attribute__((aligned(sizeof(float))));  // Clang ignores this on a `using`
using Mask = int32_t __attribute__((vector_size(kLanes * sizeof(float))));

struct Vec {
  Floats lanes;

  Vec() = default;
  MANYFIT_INLINE Vec(Floats values) : lanes(values) {}  // NOLINT(google-explicit-constructor): the same thing
  MANYFIT_INLINE explicit Vec(float value) : lanes(value - Floats{}) {}

  MANYFIT_INLINE static Vec load(const float* from) { return Floats(*reinterpret_cast<const UnalignedFloats*>(from)); }
  MANYFIT_INLINE void store(float* to) const { *reinterpret_cast<UnalignedFloats*>(to) = lanes; }
};

MANYFIT_INLINE Vec operator-(Vec a) { return -a.lanes; }
MANYFIT_INLINE Vec operator+(Vec a, Vec b) { return a.lanes + b.lanes; }
MANYFIT_INLINE Vec operator-(Vec a, Vec b) { return a.lanes - b.lanes; }
MANYFIT_INLINE Vec operator*(Vec a, Vec b) { return a.lanes * b.lanes; }
MANYFIT_INLINE Vec operator/(Vec a, Vec b) { return a.lanes / b.lanes; }
MANYFIT_INLINE Mask operator<(Vec a, Vec b) { return a.lanes < b.lanes; }
MANYFIT_INLINE Mask operator>(Vec a, Vec b) { return a.lanes > b.lanes; }
MANYFIT_INLINE Mask operator==(Vec a, Vec b) { return a.lanes == b.lanes; }
MANYFIT_INLINE Vec select(Mask condition, Vec yes, Vec no) { return condition ? yes.lanes : no.lanes; }

#if defined(__AVX2__) && !defined(__AVX512F__) && !defined(MANYFIT_LANES)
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

/// Applies one of xsimd's functions.
template <class... Vecs>
MANYFIT_INLINE Vec natively(auto function, Vecs... arguments) {
  if constexpr (sizeof(Native) == sizeof(Vec)) {
    return __builtin_bit_cast(Floats, function(__builtin_bit_cast(Native, arguments.lanes)...));
  } else {
    float result[kLanes];
    for (size_t lane = 0; lane < kLanes; lane += Native::size) {
      function(Native::load_unaligned(reinterpret_cast<const float*>(&arguments) + lane)...)
          .store_unaligned(result + lane);
    }
    return Vec::load(result);
  }
}

MANYFIT_INLINE Vec mul_add(Vec a, Vec b, Vec c) {
  return natively([](Native x, Native y, Native z) { return xsimd::fma(x, y, z); }, a, b, c);
}

#define MANYFIT_FROM_XSIMD(name)                                 \
  MANYFIT_INLINE Vec name(Vec a) {                               \
    return natively([](Native x) { return xsimd::name(x); }, a); \
  }
MANYFIT_FROM_XSIMD(cos)
MANYFIT_FROM_XSIMD(erf)
MANYFIT_FROM_XSIMD(exp)
MANYFIT_FROM_XSIMD(log)
MANYFIT_FROM_XSIMD(nearbyint)
MANYFIT_FROM_XSIMD(sin)
MANYFIT_FROM_XSIMD(sqrt)
MANYFIT_FROM_XSIMD(tanh)
#undef MANYFIT_FROM_XSIMD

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
