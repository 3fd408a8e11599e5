// A vector of floats, for the instruction set that this translation unit is compiled for.
//
// Arithmetic and shuffles are the compiler's vector extensions, which mean the same at any width; the rest is xsimd's.
// So the tests can run AVX-512's shapes on any machine, by asking for more lanes than the hardware has.
#pragma once

#include <cstdint>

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

/// So many lanes make the narrowest vector, and a block that wider ones move cheaply.
constexpr int kQuad = 4;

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

#define MANYFIT_FROM_XSIMD(name)                                 \
  MANYFIT_INLINE Vec name(Vec a) {                               \
    return natively([](Native x) { return xsimd::name(x); }, a); \
  }

}  // namespace manyfit::cpu::MANYFIT_ISA
