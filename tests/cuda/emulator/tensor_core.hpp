#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

namespace emulator {

/// What a tensor core makes of 32 bits: it ignores the last 13.
inline float tf32_value(uint32_t bits) { return std::bit_cast<float>(bits & ~0x1FFFU); }

/// cvt.rn.tf32.f32: to nearest, with ties to even.
inline uint32_t round_to_tf32(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return std::isnan(value) ? 0x7FFFE000 : (bits + 0xFFF + (bits >> 13 & 1)) & ~0x1FFFU;
}

}  // namespace emulator
