#pragma once

#include <cstddef>
#include <cstdint>

#include "lib/core/portable.hpp"

namespace manyfit {

/// The numbers of a row-major matrix that someone else holds: floats, or bytes that are widened only as they are read.
struct Numbers {
  static constexpr size_t kPaletteSize = 256;

  const float* floats = nullptr;
  const uint8_t* bytes = nullptr;
  /// With palettes, a byte stands for the entry of its column's palette, and otherwise for its own number. So however a
  /// column was scaled, its bytes give the very floats that would have been stored.
  const float* palettes = nullptr;
  const uint32_t* palette_starts = nullptr;  ///< by column

  Numbers() = default;
  MANYFIT_INLINE Numbers(const float* first) : floats(first) {}  // NOLINT(google-explicit-constructor): the usual case
  MANYFIT_INLINE explicit Numbers(const uint8_t* first) : bytes(first) {}

  /// Without the first `count`, which must be whole rows.
  MANYFIT_INLINE Numbers operator+(size_t count) const {
    Numbers rest = *this;
    if (floats != nullptr) rest.floats += count;
    if (bytes != nullptr) rest.bytes += count;
    return rest;
  }

  /// In the row that begins after `start` numbers.
  MANYFIT_INLINE float at(size_t start, size_t column) const {
    if (bytes == nullptr) return floats[start + column];
    const uint8_t byte = bytes[start + column];
    return palettes != nullptr ? palettes[palette_starts[column] + byte] : static_cast<float>(byte);
  }

  /// The same for `count` columns, in loops that vectorise.
  template <class T>
  MANYFIT_INLINE void read(size_t start, size_t column, size_t count, T* __restrict to) const {
    if (bytes == nullptr) {
      for (size_t i = 0; i < count; ++i) to[i] = floats[start + column + i];
    } else if (palettes == nullptr) {
      for (size_t i = 0; i < count; ++i) to[i] = bytes[start + column + i];
    } else {
      for (size_t i = 0; i < count; ++i) to[i] = palettes[palette_starts[column + i] + bytes[start + column + i]];
    }
  }
};

}  // namespace manyfit
