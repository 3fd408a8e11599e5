// As much of the Protocol Buffers encoding as ONNX files need: https://protobuf.dev/programming-guides/encoding
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace manyfit::portable {

static_assert(std::endian::native == std::endian::little);

template <class T>
void append_bytes(std::string& bytes, T value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

/// Fields may come in any order, and a repeated one is simply added again.
class Message {
 public:
  Message& integer(int field, int64_t value) { return key(field, kVarint).varint(value); }
  Message& text(int field, std::string_view value) {
    announce(field, value.size()).bytes_ += value;
    return *this;
  }
  Message& message(int field, const Message& value) { return text(field, value.bytes_); }
  Message& append(const Message& fields) {
    bytes_ += fields.bytes_;
    return *this;
  }
  /// Begins a field whose `length` bytes the caller writes after this message's.
  Message& announce(int field, size_t length) { return key(field, kDelimited).varint(length); }

  const std::string& bytes() const { return bytes_; }

 private:
  static constexpr int kVarint = 0;
  static constexpr int kDelimited = 2;

  Message& key(int field, int wire_type) { return varint(field << 3 | wire_type); }
  Message& varint(uint64_t value) {
    for (; value >= 0x80; value >>= 7) bytes_ += static_cast<char>(value | 0x80);
    bytes_ += static_cast<char>(value);
    return *this;
  }

  std::string bytes_;
};

}  // namespace manyfit::portable
