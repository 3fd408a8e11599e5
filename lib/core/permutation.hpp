#pragma once

#include <cstdint>

#include "lib/core/random.hpp"

namespace manyfit {

/// A random order of 0..size-1 that is computed, not stored: any position of any epoch costs the same few operations.
///
/// A position is split into two digits, and each is shifted in turn by a hash of the other: a Feistel network (Black
/// and Rogaway 2002). The digits' range barely exceeds `size`; the rare result past the end is sent through again.
class Permutation {
 public:
  static constexpr uint32_t kMaxSize = 1U << 31;

  MANYFIT_INLINE Permutation(uint32_t size, RandomBlock key) : key_(key), size_(size) {
    while ((uint64_t{1} << 2 * low_bits_) < size) ++low_bits_;
    high_range_ = ((size - 1) >> low_bits_) + 1;
  }

  MANYFIT_INLINE uint32_t operator()(uint32_t position) const { return settle(jump(position)); }

  /// The two halves of operator(), for callers that want the first one vectorised: it has no branch.
  template <int Count>
  MANYFIT_INLINE void jump(uint32_t (&positions)[Count]) const {
    const uint32_t low_mask = (1U << low_bits_) - 1;
    uint32_t low[Count];
    uint32_t high[Count];
    for (int i = 0; i < Count; ++i) {
      low[i] = positions[i] & low_mask;
      high[i] = positions[i] >> low_bits_;
    }
    for (int round = 0; round < 3; ++round) {
      for (int i = 0; i < Count; ++i) {
        high[i] += ((scramble(low[i], key_.word[round], key_.word[3]) >> 16) * high_range_) >> 16;
        high[i] -= high[i] >= high_range_ ? high_range_ : 0;
      }
      for (int i = 0; i < Count; ++i)
        low[i] = (low[i] + (scramble(high[i], key_.word[3], key_.word[round]) >> 16)) & low_mask;
    }
    for (int i = 0; i < Count; ++i) positions[i] = high[i] << low_bits_ | low[i];
  }
  MANYFIT_INLINE uint32_t settle(uint32_t jumped) const {
    while (jumped >= size_) jumped = jump(jumped);
    return jumped;
  }

 private:
  MANYFIT_INLINE uint32_t jump(uint32_t position) const {
    uint32_t one[]{position};
    jump(one);
    return one[0];
  }

  RandomBlock key_;
  uint32_t size_;
  uint32_t low_bits_ = 1;
  uint32_t high_range_;
};

}  // namespace manyfit
