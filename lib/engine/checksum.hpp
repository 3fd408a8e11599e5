#pragma once

#include "lib/engine/in_floats.hpp"
#include "lib/io/bytes/crc.hpp"

namespace manyfit {

/// Of the first `count` numbers as floats, so that a run can be resumed with the same numbers in either type.
inline uint32_t extend_crc(uint32_t crc, Numbers matrix, size_t count, size_t width) {
  in_floats(matrix, count, width,
            [&](std::span<const float> piece, size_t /*first*/) { crc = extend_crc(crc, piece.data(), piece.size()); });
  return crc;
}

}  // namespace manyfit
