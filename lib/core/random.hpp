// Randomness as a pure function of (seed, member id, purpose, counter). Nothing here has state, so every engine draws
// the same numbers, and a checkpoint needs to hold none.
#pragma once

#include <cstdint>

#include "lib/core/portable.hpp"

namespace manyfit {

/// These values are part of every result: add to the end, and never renumber.
enum class Purpose : uint32_t {
  initial_weights,
  row_order,
  in_step,
  holdout,
  folds,
  bootstrap,
  search,
  self_check,
  mutation,
  parent
};

struct RandomBlock {
  uint32_t word[4];
};

/// Philox4x32-10 (Salmon et al. 2011, "Parallel random numbers: as easy as 1, 2, 3").
MANYFIT_INLINE RandomBlock philox(RandomBlock counter, uint64_t key) {
  auto key_low = static_cast<uint32_t>(key);
  auto key_high = static_cast<uint32_t>(key >> 32);
  for (int round = 0; round < 10; ++round) {
    const uint64_t a = uint64_t{0xD2511F53} * counter.word[0];
    const uint64_t b = uint64_t{0xCD9E8D57} * counter.word[2];
    counter = {{static_cast<uint32_t>(b >> 32) ^ counter.word[1] ^ key_low, static_cast<uint32_t>(b),
                static_cast<uint32_t>(a >> 32) ^ counter.word[3] ^ key_high, static_cast<uint32_t>(a)}};
    key_low += 0x9E3779B9;
    key_high += 0xBB67AE85;
  }
  return counter;
}

/// All the randomness of one member.
struct Random {
  static constexpr uint32_t kParts = 1 << 24;

  uint64_t seed = 0;
  uint32_t id = 0;

  /// `part` tells apart draws of one purpose, such as the layers of a network.
  MANYFIT_INLINE RandomBlock draw(Purpose purpose, uint64_t counter, uint32_t part = 0) const {
    const uint32_t stream = part << 8 | static_cast<uint32_t>(purpose);
    return philox({{static_cast<uint32_t>(counter), static_cast<uint32_t>(counter >> 32), stream, id}}, seed);
  }
};

/// Evenly spread over (-1, 1), and exact in float32.
MANYFIT_INLINE float signed_unit(uint32_t bits) {
  return static_cast<float>(static_cast<int32_t>(bits >> 8 | 1) - (1 << 23)) * 0x1p-23F;
}

/// A keyed hash, for the draws that are too many to pay for Philox: a few operations that vectorise, with the keys from
/// Philox. The multipliers are those of Wellons's lowbias32.
MANYFIT_INLINE uint32_t scramble(uint32_t x, uint32_t first_key, uint32_t second_key) {
  x += first_key;
  x = (x ^ x >> 16) * 0x7FEB352D + second_key;
  return (x ^ x >> 15) * 0x846CA68B;  // the high bits are the well-mixed ones
}

/// The draws of one stream at one step of a member, by their places in the batch.
class StepDraws {
 public:
  MANYFIT_INLINE StepDraws(Random random, uint64_t step, uint32_t stream)
      : key_(random.draw(Purpose::in_step, step, stream)) {}

  MANYFIT_INLINE uint32_t bits(uint32_t place) const { return scramble(place, key_.word[0], key_.word[1]); }
  /// From 0 up to 1, and exact in float32.
  MANYFIT_INLINE float uniform(uint32_t place) const {
    return static_cast<float>(static_cast<int32_t>(bits(place) >> 8)) * 0x1p-24F;
  }

 private:
  RandomBlock key_;
};

}  // namespace manyfit
