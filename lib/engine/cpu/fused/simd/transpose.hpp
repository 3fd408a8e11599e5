// A square of kLanes vectors, transposed or summed in registers.
#pragma once

#include "lib/engine/cpu/fused/simd/simd.hpp"

namespace manyfit::cpu::MANYFIT_ISA {

using Square = Vec[kLanes];

/// Where a lane of a shuffle of two vectors comes from; lanes of the second count on from kLanes. Each pattern is one
/// instruction: distances 1 and 2 interleave within groups of four lanes, and larger ones swap whole blocks.
constexpr int source_lane(int distance, int half, int lane) {
  if (distance < 4) return (lane & ~3) + 2 * half + (lane & 3) / 2 + (lane & 1) * kLanes;
  return (lane & ~distance) + half * distance + ((lane & distance) != 0 ? kLanes : 0);
}

template <int... Source>
MANYFIT_INLINE Vec pick(Vec a, Vec b) {
#ifdef __clang__
  return __builtin_shufflevector(a.lanes, b.lanes, Source...);
#else
  return __builtin_shuffle(a.lanes, b.lanes, Mask{Source...});
#endif
}

template <int Distance, int Half, int... Lane>
MANYFIT_INLINE Vec shuffle(Vec a, Vec b, std::integer_sequence<int, Lane...> /*lanes*/) {
  return pick<source_lane(Distance, Half, Lane)...>(a, b);
}

/// Swaps the lanes that are `Distance` apart.
template <int Distance, int... Lane>
MANYFIT_INLINE Vec across(Vec a, std::integer_sequence<int, Lane...> /*lanes*/) {
  return pick<(Lane ^ Distance)...>(a, a);
}

/// One round of the transposition, on a pair of rows `Distance` apart.
template <int Distance>
MANYFIT_INLINE void exchange(Vec& a, Vec& b) {
  const Vec low = shuffle<Distance, 0>(a, b, std::make_integer_sequence<int, kLanes>{});
  b = shuffle<Distance, 1>(a, b, std::make_integer_sequence<int, kLanes>{});
  a = low;
}

/// The rounds go 2, 1, 4, 8.
constexpr int next_distance(int distance) { return distance == 2 ? 1 : distance == 1 ? 4 : 2 * distance; }

template <int Distance = 2>
MANYFIT_INLINE void transpose(Square& rows) {
  if constexpr (Distance < kLanes) {
#pragma GCC unroll 16
    for (int row = 0; row < kLanes; ++row) {
      if ((row & Distance) == 0) exchange<Distance>(rows[row], rows[row + Distance]);
    }
    transpose<next_distance(Distance)>(rows);
  }
}

template <int Distance>
MANYFIT_INLINE Vec folded(Vec a, Vec b) {
  exchange<Distance>(a, b);
  return a + b;
}

/// Lane i of the result is the sum of row i. It is the transposition, adding each pair up as soon as it can.
template <int Distance = 2, int Done = 0>
MANYFIT_INLINE Vec row_sums(Square& rows) {
  if constexpr (Distance < kLanes) {
#pragma GCC unroll 16
    for (int row = 0; row < kLanes; ++row) {
      if ((row & (Done | Distance)) != 0) continue;
      rows[row] = folded<Distance>(rows[row], rows[row + Distance]);
    }
    return row_sums<next_distance(Distance), Done | Distance>(rows);
  } else {
    return rows[0];
  }
}

/// The last rounds of that transposition, which move whole quads.
MANYFIT_INLINE void transpose_quads(Vec (&rows)[kLanes / kQuad]) {
  if constexpr (kLanes >= 2 * kQuad)
    unrolled<kLanes / kQuad / 2>([&](auto i) { exchange<kQuad>(rows[2 * i], rows[2 * i + 1]); });
  if constexpr (kLanes == 4 * kQuad) unrolled<2>([&](auto i) { exchange<2 * kQuad>(rows[i], rows[i + 2]); });
}

template <int Count, int... Lane>
MANYFIT_INLINE Vec first_of_each_quad(Vec a, std::integer_sequence<int, Lane...> /*lanes*/) {
  return pick<(Lane / Count * kQuad + Lane % Count) % kLanes...>(a, a);
}

/// Lane q * Count + j of the result is the sum of quad q in vector j.
template <int Count>
MANYFIT_INLINE Vec quad_sums(const Vec (&vectors)[Count]) {
  const Vec even = folded<2>(vectors[0], vectors[2 % Count]);
  const Vec odd = folded<2>(vectors[1 % Count], vectors[3 % Count]);
  return first_of_each_quad<Count>(folded<1>(even, odd), std::make_integer_sequence<int, kLanes>{});
}

template <int Distance = kLanes / 2>
MANYFIT_INLINE float combine_lanes(Vec a, auto combine) {
  if constexpr (Distance == 0) {
    return a.lanes[0];
  } else {
    return combine_lanes<Distance / 2>(combine(a, across<Distance>(a, std::make_integer_sequence<int, kLanes>{})),
                                       combine);
  }
}

MANYFIT_INLINE float sum_of_lanes(Vec a) {
  return combine_lanes(
      a, [](Vec one, Vec other) __attribute__((always_inline)) { return one + other; });
}

}  // namespace manyfit::cpu::MANYFIT_ISA
