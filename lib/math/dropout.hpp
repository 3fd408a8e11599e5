#pragma once

#include <cstdint>

#include "lib/core/random.hpp"

namespace manyfit {

/// Which units one layer of one member drops at one step (Srivastava et al. 2014).
class DropoutMask {
 public:
  MANYFIT_INLINE DropoutMask(double rate, Random random, int64_t step, uint32_t stream, int units)
      : draws_(random, step, stream),
        threshold_(static_cast<uint32_t>(rate * 0x1p32)),
        units_(units),
        boost_(static_cast<float>(1 / (1 - rate))) {}

  /// If not, it multiplies every unit by 1.
  MANYFIT_INLINE bool drops() const { return threshold_ > 0; }

  /// What to multiply a unit by: 0, or 1 / (1 - rate). `row` is the row's place in the whole batch.
  MANYFIT_INLINE float operator()(uint32_t row, uint32_t unit) const {
    return draws_.bits(row * units_ + unit) < threshold_ ? 0.0F : boost_;
  }

 private:
  StepDraws draws_;
  uint32_t threshold_;
  uint32_t units_;
  float boost_;
};

}  // namespace manyfit
