#pragma once

#include <cstddef>
#include <cstdint>

#include <zlib.h>

namespace manyfit {

/// The CRC-32 of what `crc` covers, followed by these values' bytes. That of nothing is 0.
template <class T>
uint32_t extend_crc(uint32_t crc, const T* values, size_t count) {
  if (count == 0) return crc;  // zlib takes a null pointer as a request to start over
  return static_cast<uint32_t>(crc32_z(crc, reinterpret_cast<const Bytef*>(values), count * sizeof(T)));
}

}  // namespace manyfit
