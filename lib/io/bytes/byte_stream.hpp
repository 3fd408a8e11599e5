// Bytes in order, from a file or through a decompressor or a change of encoding.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "lib/io/bytes/input_file.hpp"

namespace manyfit {

class ByteStream {
 public:
  explicit ByteStream(std::string name) : name_(std::move(name)) {}
  ByteStream(ByteStream&&) = delete;
  virtual ~ByteStream() = default;

  /// Fills `bytes`, unless the stream ends first, and returns the count.
  size_t read(std::span<char> bytes);
  /// The next `count` bytes, or all that are left, without taking them.
  std::string_view peek(size_t count);
  void skip(size_t count);

  const std::string& name() const { return name_; }

 private:
  /// Some bytes, and none only at the end.
  virtual size_t produce(std::span<char> bytes) = 0;
  size_t produce_all(std::span<char> bytes);

  std::string name_;
  std::string ahead_;
  bool ended_ = false;
};

using Stream = std::unique_ptr<ByteStream>;

Stream stream_file(std::shared_ptr<const InputFile> file, size_t offset = 0, size_t length = SIZE_MAX);

enum class Compression { gzip, raw_deflate };
Stream decompress(Stream compressed, Compression compression);

/// UTF-16 or UTF-32, by a byte-order mark or by the zeros beside ASCII letters. Empty for any other text.
std::string wide_encoding(ByteStream& stream);
/// UTF-8 from any encoding that iconv knows.
Stream transcode(Stream encoded, const std::string& encoding);

/// Copies the rest of a stream to a scratch file, which can be read again and in any order.
std::shared_ptr<const InputFile> spool(ByteStream& stream);

}  // namespace manyfit
