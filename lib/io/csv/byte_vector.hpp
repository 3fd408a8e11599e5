// Sixteen characters at a time, in the compiler's vector types, which suit any processor.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>

namespace manyfit {

static_assert(std::endian::native == std::endian::little, "the first character of a word is its lowest byte");

using ByteVector [[gnu::vector_size(16)]] = uint8_t;
using WordVector [[gnu::vector_size(16)]] = uint64_t;

constexpr uint64_t kEachByte = 0x0101010101010101;

inline ByteVector load_bytes(const void* at) {
  ByteVector bytes;
  std::memcpy(&bytes, at, sizeof bytes);
  return bytes;
}

inline ByteVector each_byte(char c) { return ByteVector{} + static_cast<uint8_t>(c); }

inline uint64_t load_word(const void* at) {
  uint64_t word = 0;
  std::memcpy(&word, at, sizeof word);
  return word;
}

}  // namespace manyfit
