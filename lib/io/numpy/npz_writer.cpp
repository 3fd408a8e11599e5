#include "lib/io/numpy/npz_writer.hpp"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "lib/core/vectors.hpp"
#include "lib/io/bytes/crc.hpp"
#include "lib/io/cells/text.hpp"

namespace manyfit {
namespace {

// Every size goes in the 64-bit fields of zip, so that a large archive is written as a small one is.
constexpr uint16_t kZip64Version = 45;
constexpr uint16_t kZip64Field = 1;
constexpr uint32_t kSeeZip64 = UINT32_MAX;
constexpr uint16_t kFirstDayOf1980 = 0x21;  // so that the same model gives the same file

/// The fields of a record, little-endian.
std::string packed(auto... fields) {
  std::string bytes;
  (bytes.append(reinterpret_cast<const char*>(&fields), sizeof fields), ...);
  return bytes;
}

/// What a member's own header and its entry in the directory both say.
std::string description(const std::string& name, uint32_t crc, const std::string& extra) {
  constexpr uint16_t kNoFlags = 0;
  constexpr uint16_t kStored = 0;
  constexpr uint16_t kMidnight = 0;
  return packed(kZip64Version, kNoFlags, kStored, kMidnight, kFirstDayOf1980, crc, kSeeZip64, kSeeZip64,
                static_cast<uint16_t>(name.size()), static_cast<uint16_t>(extra.size()));
}

std::string npy_header(std::string_view type, const std::vector<size_t>& shape) {
  constexpr std::string_view kMagic("\x93NUMPY\x01\x00", 8);
  constexpr size_t kAlignment = 64;
  std::string text = fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}{})}}", type,
                                 fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
  text.append(kAlignment - 1 - (kMagic.size() + sizeof(uint16_t) + text.size()) % kAlignment, ' ') += '\n';
  return std::string(kMagic) + packed(static_cast<uint16_t>(text.size())) + text;
}

std::u32string code_points(std::string_view utf8) {
  std::u32string codes;
  while (!utf8.empty()) codes += take_character(utf8).code;
  return codes;
}

}  // namespace

void NpzWriter::add(const std::string& name, double value) {
  add_array(name, "<f8", {}, {std::as_bytes(std::span(&value, 1))});
}

void NpzWriter::add(const std::string& name, const std::string& text) { add_texts(name, {}, {&text, 1}); }

void NpzWriter::add(const std::string& name, const std::vector<double>& values) {
  add_array(name, "<f8", {values.size()}, {std::as_bytes(std::span(values))});
}

void NpzWriter::add(const std::string& name, const std::vector<int64_t>& values) {
  add_array(name, "<i8", {values.size()}, {std::as_bytes(std::span(values))});
}

void NpzWriter::add(const std::string& name, const std::vector<std::string>& texts) {
  add_texts(name, {texts.size()}, texts);
}

void NpzWriter::add(const std::string& name, const std::vector<size_t>& shape,
                    std::span<const std::span<const float>> pieces) {
  auto bytes = collect<Bytes>(pieces, [](const std::span<const float> piece) { return std::as_bytes(piece); });
  add_array(name, "<f4", shape, std::move(bytes));
}

void NpzWriter::add_texts(const std::string& name, const std::vector<size_t>& shape,
                          std::span<const std::string> texts) {
  size_t longest = 1;
  for (const std::string& text : texts) longest = std::max(longest, code_points(text).size());
  std::u32string all;
  for (const std::string& text : texts) {
    const std::u32string codes = code_points(text);
    all.append(codes).append(longest - codes.size(), 0);
  }
  add_array(name, fmt::format("<U{}", longest), shape, {std::as_bytes(std::span(all))});
}

void NpzWriter::add_array(const std::string& name, std::string_view type, const std::vector<size_t>& shape,
                          std::vector<Bytes> pieces) {
  const std::string header = npy_header(type, shape);
  pieces.insert(pieces.begin(), std::as_bytes(std::span(header)));
  uint32_t crc = 0;
  uint64_t size = 0;
  for (const Bytes piece : pieces) {
    crc = extend_crc(crc, piece.data(), piece.size());
    size += piece.size();
  }

  const std::string member = name + ".npy";
  const std::string sizes = packed(kZip64Field, uint16_t{16}, size, size);
  const std::string local = "PK\x03\x04" + description(member, crc, sizes) + member + sizes;
  file_.write(local);
  for (const Bytes piece : pieces) file_.write(piece);

  const std::string sizes_and_place = packed(kZip64Field, uint16_t{24}, size, size, written_);
  const std::string no_comment_disk_or_attributes(10, '\0');
  directory_ += "PK\x01\x02" + packed(kZip64Version) + description(member, crc, sizes_and_place) +
                no_comment_disk_or_attributes + packed(kSeeZip64) + member + sizes_and_place;
  written_ += local.size() + size;
  ++arrays_;
}

void NpzWriter::finish() {
  constexpr uint32_t kFirstDisk = 0;
  constexpr uint32_t kDisks = 1;
  constexpr uint16_t kNoComment = 0;
  const uint64_t length = directory_.size();
  const std::string end =
      packed(kZip64Version, kZip64Version, kFirstDisk, kFirstDisk, arrays_, arrays_, length, written_);
  file_.write(directory_);
  file_.write("PK\x06\x06" + packed(uint64_t{end.size()}) + end);
  file_.write("PK\x06\x07" + packed(kFirstDisk, written_ + length, kDisks));
  file_.write("PK\x05\x06" + packed(kFirstDisk, kSeeZip64, kSeeZip64, kSeeZip64, kNoComment));
}

}  // namespace manyfit
