#include "lib/io/bytes/byte_stream.hpp"

#include <algorithm>
#include <cstdint>
#include <vector>

#include <iconv.h>
#define ZLIB_CONST
#include <zlib.h>

#include "lib/core/fail.hpp"
#include "lib/core/memory.hpp"
#include "lib/io/limits.hpp"
#include "lib/io/memory_budget.hpp"

namespace manyfit {
namespace {

constexpr size_t kBufferBytes = size_t{1} << 16;

class FileStream final : public ByteStream {
 public:
  FileStream(std::shared_ptr<const InputFile> file, size_t offset, size_t length)
      : ByteStream(file->name()), file_(std::move(file)), offset_(offset), left_(length) {}

 private:
  size_t produce(std::span<char> bytes) override {
    const size_t count = file_->read_some(offset_, std::as_writable_bytes(bytes.first(std::min(left_, bytes.size()))));
    offset_ += count;
    left_ -= count;
    return count;
  }

  std::shared_ptr<const InputFile> file_;
  size_t offset_;
  size_t left_;
};

class InflateStream final : public ByteStream {
 public:
  InflateStream(Stream source, Compression compression)
      : ByteStream(source->name()), source_(std::move(source)), gzip_(compression == Compression::gzip) {
    if (inflateInit2(&zlib_, gzip_ ? MAX_WBITS + 16 : -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  }
  ~InflateStream() override { inflateEnd(&zlib_); }

 private:
  size_t produce(std::span<char> bytes) override {
    const auto room = static_cast<uInt>(std::min<size_t>(bytes.size(), UINT32_MAX));
    zlib_.next_out = reinterpret_cast<Bytef*>(bytes.data());
    zlib_.avail_out = room;
    while (zlib_.avail_out == room && (!between_members_ || start_next_member())) inflate_some();

    produced_ += room - zlib_.avail_out;
    if (produced_ > kFreeExpansionBytes && produced_ / kMaxExpansion > consumed_) {
      refuse("{} grows from {} to {}, past the limit of {} times. If it really is a table, decompress it first.",
             name(), format_bytes(static_cast<double>(consumed_)), format_bytes(static_cast<double>(produced_)),
             kMaxExpansion);
    }
    return room - zlib_.avail_out;
  }

  void inflate_some() {
    const std::string_view input = source_->peek(kBufferBytes / 4);
    zlib_.next_in = reinterpret_cast<const Bytef*>(input.data());
    zlib_.avail_in = static_cast<uInt>(input.size());
    const int status = inflate(&zlib_, Z_NO_FLUSH);
    if (status == Z_BUF_ERROR) refuse("{} is cut short: its compressed data ends early. Copy it again.", name());
    if (status != Z_OK && status != Z_STREAM_END) {
      refuse("{} is damaged: {}. Copy it again.", name(), zlib_.msg != nullptr ? zlib_.msg : "it does not decompress");
    }
    consumed_ += input.size() - zlib_.avail_in;
    source_->skip(input.size() - zlib_.avail_in);
    between_members_ = status == Z_STREAM_END;
  }

  /// Gzip files can be joined with `cat`, and tape tools pad them with zeros.
  bool start_next_member() {
    if (!gzip_ || source_->peek(kBufferBytes / 4).find_first_not_of('\0') == std::string_view::npos) return false;
    inflateReset(&zlib_);
    return true;
  }

  Stream source_;
  bool gzip_;
  z_stream zlib_{};
  bool between_members_ = false;
  size_t consumed_ = 0;
  size_t produced_ = 0;
};

class TranscodeStream final : public ByteStream {
 public:
  TranscodeStream(Stream source, const std::string& encoding)
      : ByteStream(source->name()),
        source_(std::move(source)),
        encoding_(encoding),
        converter_(iconv_open("UTF-8", encoding.c_str())) {
    if (reinterpret_cast<intptr_t>(converter_) == -1) {
      refuse("⟦encoding⟧ cannot be '{}': choose utf-8, utf-16, windows-1252 or another that `iconv -l` lists.",
             encoding);
    }
  }
  ~TranscodeStream() override { iconv_close(converter_); }

 private:
  size_t produce(std::span<char> bytes) override {
    while (left_.empty() && !source_->peek(1).empty()) convert_some();
    const size_t count = left_.copy(bytes.data(), bytes.size());
    left_.remove_prefix(count);
    return count;
  }

  void convert_some() {
    std::string input(source_->peek(kBufferBytes));
    char* in = input.data();
    char* out = converted_.data();
    size_t in_left = input.size();
    size_t out_left = converted_.size();
    iconv(converter_, &in, &in_left, &out, &out_left);
    // Whatever stopped the conversion is a fault only once it stands at the very start of the input.
    if (in_left == input.size()) {
      refuse("Line {} of {} is not {} text. Name the right encoding with ⟦encoding⟧.", line_, name(), encoding_);
    }
    source_->skip(input.size() - in_left);
    left_ = {converted_.data(), converted_.size() - out_left};
    line_ += static_cast<size_t>(std::ranges::count(left_, '\n'));
  }

  Stream source_;
  std::string encoding_;
  iconv_t converter_;
  std::vector<char> converted_ = std::vector<char>(2 * kBufferBytes);
  std::string_view left_;
  size_t line_ = 1;
};

}  // namespace

size_t ByteStream::produce_all(std::span<char> bytes) {
  size_t filled = 0;
  while (filled < bytes.size() && !ended_) {
    const size_t count = produce(bytes.subspan(filled));
    ended_ = count == 0;
    filled += count;
  }
  return filled;
}

size_t ByteStream::read(std::span<char> bytes) {
  const size_t count = ahead_.copy(bytes.data(), bytes.size());
  ahead_.erase(0, count);
  return count + produce_all(bytes.subspan(count));
}

std::string_view ByteStream::peek(size_t count) {
  if (const size_t held = ahead_.size(); held < count && !ended_) {
    ahead_.resize(count);
    ahead_.resize(held + produce_all(std::span(ahead_).subspan(held)));
  }
  return std::string_view(ahead_).substr(0, count);
}

void ByteStream::skip(size_t count) { ahead_.erase(0, peek(count).size()); }

Stream stream_file(std::shared_ptr<const InputFile> file, size_t offset, size_t length) {
  return std::make_unique<FileStream>(std::move(file), offset, length);
}

Stream decompress(Stream compressed, Compression compression) {
  return std::make_unique<InflateStream>(std::move(compressed), compression);
}

std::string wide_encoding(ByteStream& stream) {
  using std::operator""sv;
  const std::string_view head = stream.peek(4096);
  if (head.starts_with("\xFF\xFE\0\0"sv)) return "UTF-32LE";
  if (head.starts_with("\0\0\xFE\xFF"sv)) return "UTF-32BE";
  if (head.starts_with("\xFF\xFE")) return "UTF-16LE";
  if (head.starts_with("\xFE\xFF")) return "UTF-16BE";
  size_t even_zeros = 0;
  size_t odd_zeros = 0;
  for (size_t i = 0; i < head.size(); ++i) (i % 2 == 0 ? even_zeros : odd_zeros) += static_cast<size_t>(head[i] == 0);
  if (4 * odd_zeros > head.size() && 10 * even_zeros < odd_zeros) return "UTF-16LE";
  if (4 * even_zeros > head.size() && 10 * odd_zeros < even_zeros) return "UTF-16BE";
  return "";
}

Stream transcode(Stream encoded, const std::string& encoding) {
  return std::make_unique<TranscodeStream>(std::move(encoded), encoding);
}

std::shared_ptr<const InputFile> spool(ByteStream& stream) {
  const std::shared_ptr<InputFile> file = InputFile::scratch(stream.name());
  std::vector<char> buffer(4 * kBufferBytes);
  MemoryBudget budget;
  while (const size_t count = stream.read(buffer)) {
    file->append({buffer.data(), count});
    // Stops an endless pipe: even numbers written with every digit take a third as much in memory.
    budget.check(static_cast<double>(file->size()) / 3, stream.name());
  }
  return file;
}

}  // namespace manyfit
