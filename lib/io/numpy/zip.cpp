#include "lib/io/numpy/zip.hpp"

#include <algorithm>
#include <cstring>

#include "lib/core/fail.hpp"
#include "lib/io/bytes/byte_stream.hpp"
#include "lib/io/cells/text.hpp"

namespace manyfit {
namespace {

constexpr uint16_t kStored = 0;
constexpr uint16_t kDeflated = 8;

[[noreturn]] void refuse_damaged(const InputFile& archive) {
  refuse("{} is a damaged or incomplete zip archive. Copy it again.", archive.name());
}

/// Bytes of the archive, with every access checked.
class Fields {
 public:
  Fields(const InputFile& archive, size_t offset, size_t length) : archive_(archive) {
    if (offset > archive.size() || length > archive.size() - offset) refuse_damaged(archive);
    bytes_.resize(length);
    archive.read_at(offset, std::as_writable_bytes(std::span(bytes_)));
  }

  std::string_view text(size_t offset, size_t length) const {
    if (offset > bytes_.size() || length > bytes_.size() - offset) refuse_damaged(archive_);
    return std::string_view(bytes_).substr(offset, length);
  }

  template <class T>
  T at(size_t offset) const {
    T value;
    std::memcpy(&value, text(offset, sizeof value).data(), sizeof value);
    return value;
  }

  const std::string& bytes() const { return bytes_; }

 private:
  const InputFile& archive_;
  std::string bytes_;
};

Fields read_directory(const InputFile& archive) {
  constexpr size_t kLongestTail = 65'600;
  constexpr size_t kLocatorBytes = 20;
  constexpr size_t kLargestDirectory = size_t{1} << 26;
  const size_t length = std::min(archive.size(), kLongestTail);
  const Fields tail(archive, archive.size() - length, length);
  const size_t end = tail.bytes().rfind("PK\x05\x06");
  if (end == std::string::npos) refuse_damaged(archive);
  size_t bytes = tail.at<uint32_t>(end + 12);
  size_t offset = tail.at<uint32_t>(end + 16);
  if (end >= kLocatorBytes && tail.text(end - kLocatorBytes, 4) == "PK\x06\x07") {
    const Fields wide(archive, tail.at<uint64_t>(end - kLocatorBytes + 8), 56);
    bytes = wide.at<uint64_t>(40);
    offset = wide.at<uint64_t>(48);
  }
  if (bytes > kLargestDirectory) refuse_damaged(archive);
  return {archive, offset, bytes};
}

/// Sizes that do not fit in 32 bits follow in an extra field, in a fixed order.
void widen(ZipMember& member, const Fields& directory, size_t at, size_t end) {
  constexpr uint16_t kZip64 = 1;
  while (at < end && directory.at<uint16_t>(at) != kZip64) at += 4 + directory.at<uint16_t>(at + 2);
  if (at >= end) return;
  at += 4;
  for (size_t* field : {&member.bytes, &member.packed_bytes, &member.header_offset}) {
    if (*field != UINT32_MAX) continue;
    *field = directory.at<uint64_t>(at);
    at += 8;
  }
}

}  // namespace

std::vector<ZipMember> list_zip(const InputFile& archive) {
  constexpr size_t kEntryBytes = 46;
  const Fields directory = read_directory(archive);
  std::vector<ZipMember> members;
  for (size_t at = 0; at < directory.bytes().size();) {
    if (directory.text(at, 4) != "PK\x01\x02") refuse_damaged(archive);
    ZipMember member{std::string(directory.text(at + kEntryBytes, directory.at<uint16_t>(at + 28))),
                     directory.at<uint16_t>(at + 10),
                     directory.at<uint32_t>(at + 16),
                     directory.at<uint32_t>(at + 20),
                     directory.at<uint32_t>(at + 24),
                     directory.at<uint32_t>(at + 42)};
    const size_t extra = at + kEntryBytes + member.name.size();
    const size_t comment = extra + directory.at<uint16_t>(at + 30);
    widen(member, directory, extra, comment);
    at = comment + directory.at<uint16_t>(at + 32);
    repair_as_windows_1252(member.name);
    members.push_back(std::move(member));
  }
  return members;
}

FileRange extract(const std::shared_ptr<const InputFile>& archive, const ZipMember& member) {
  constexpr size_t kHeaderBytes = 30;
  const Fields header(*archive, member.header_offset, kHeaderBytes);
  FileRange range{archive, member.header_offset + kHeaderBytes + header.at<uint16_t>(26) + header.at<uint16_t>(28),
                  member.packed_bytes};
  if (range.offset > archive->size() || range.length > archive->size() - range.offset) refuse_damaged(*archive);
  if (member.method == kDeflated) {
    const auto copy = spool(*decompress(stream_file(archive, range.offset, range.length), Compression::raw_deflate));
    range = {copy, 0, copy->size()};
  } else if (member.method != kStored) {
    refuse("{} in {} is compressed in a way that NumPy does not use. Save it with numpy.savez.", excerpt(member.name),
           archive->name());
  }
  if (range.length != member.bytes || range.file->crc_of(range.offset, range.length) != member.crc)
    refuse_damaged(*archive);
  return range;
}

}  // namespace manyfit
