#include "lib/io/safetensors.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <optional>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "lib/core/fail.hpp"
#include "lib/io/bytes/crc.hpp"
#include "lib/io/bytes/input_file.hpp"
#include "lib/io/cells/text.hpp"

namespace manyfit {
namespace {

using nlohmann::json;

static_assert(std::endian::native == std::endian::little, "tensors are written as they lie in memory");

constexpr size_t kLengthBytes = sizeof(uint64_t);
constexpr size_t kMaxHeaderBytes = 100'000'000;
constexpr const char* kMetadataKey = "__metadata__";
constexpr const char* kChecksumKey = "checksum";
constexpr std::array<std::string_view, 7> kDTypeNames{"F32", "F64", "I64", "I32", "U32", "U8", "another type"};

std::string_view dtype_name(DType dtype) { return kDTypeNames.at(static_cast<size_t>(dtype)); }

DType dtype_named(std::string_view name) {
  return static_cast<DType>(std::find(kDTypeNames.begin(), kDTypeNames.end() - 1, name) - kDTypeNames.begin());
}

/// Nothing if it overflows.
std::optional<size_t> bytes_of(const TensorInfo& tensor) {
  size_t bytes = tensor.dtype == DType::F64 || tensor.dtype == DType::I64 ? 8 : tensor.dtype == DType::U8 ? 1 : 4;
  for (const size_t extent : tensor.shape) {
    if (__builtin_mul_overflow(bytes, extent, &bytes)) return std::nullopt;
  }
  return bytes;
}

class Checksum {
 public:
  explicit Checksum(const Metadata& metadata) {
    for (const auto& [key, value] : metadata) {
      if (key != kChecksumKey) add(fmt::format("{}={}\n", key, value));
    }
  }

  void add_tensor(const TensorInfo& tensor, uint32_t data_crc) {
    tensors_[tensor.name] =
        fmt::format("{} {} {} {:08x}\n", tensor.name, dtype_name(tensor.dtype), fmt::join(tensor.shape, ","), data_crc);
  }

  std::string finish() {
    for (const auto& [name, line] : tensors_) add(line);
    return fmt::format("crc32:{:08x}", crc_);
  }

 private:
  void add(std::string_view text) { crc_ = extend_crc(crc_, text.data(), text.size()); }

  uint32_t crc_ = 0;
  std::map<std::string, std::string> tensors_;
};

std::optional<std::vector<size_t>> sizes_at(const json& object, const char* key) {
  const auto list = object.find(key);
  if (list == object.end() || !list->is_array()) return std::nullopt;
  if (!std::all_of(list->begin(), list->end(), [](const json& item) { return item.is_number_unsigned(); })) {
    return std::nullopt;
  }
  return list->get<std::vector<size_t>>();
}

/// The length of the header, if the file starts with one.
std::optional<size_t> header_length(const InputFile& file) {
  if (file.size() <= kLengthBytes) return std::nullopt;
  uint64_t length = 0;
  char first = 0;
  file.read_at(0, std::as_writable_bytes(std::span(&length, 1)));
  file.read_at(kLengthBytes, std::as_writable_bytes(std::span(&first, 1)));
  return length <= kMaxHeaderBytes && first == '{' ? std::optional(length) : std::nullopt;
}

}  // namespace

SafetensorsWriter::SafetensorsWriter(const std::filesystem::path& path, std::vector<TensorInfo> tensors,
                                     Metadata metadata)
    : file_(path), tensors_(std::move(tensors)), metadata_(std::move(metadata)), data_checksums_(tensors_.size()) {
  file_.overwrite(0, "");  // a pipe, which could not take the checksum at the end, is refused now
  json header{{kMetadataKey, metadata_}};
  header[kMetadataKey][kChecksumKey] = "crc32:00000000";
  size_t offset = 0;
  for (const TensorInfo& tensor : tensors_) {
    const std::optional<size_t> bytes = bytes_of(tensor);
    if (!bytes || tensor.dtype == DType::other || header.contains(tensor.name)) {
      fail("Cannot write the tensor {}: its name, type or shape is not allowed.", tensor.name);
    }
    header[tensor.name] = {{"dtype", std::string(dtype_name(tensor.dtype))},
                           {"shape", tensor.shape},
                           {"data_offsets", {offset, offset + *bytes}}};
    offset += *bytes;
  }

  std::string text = header.dump();
  text.resize((text.size() + kLengthBytes - 1) / kLengthBytes * kLengthBytes, ' ');
  if (text.size() > kMaxHeaderBytes) {
    fail("Cannot write {}: its header takes {} bytes, and safetensors allows {}.", path.string(), text.size(),
         kMaxHeaderBytes);
  }
  // Quotes inside strings are escaped, so this can only be the key itself.
  const std::string key = fmt::format(R"("{}":")", kChecksumKey);
  checksum_offset_ = kLengthBytes + text.find(key) + key.size();

  const uint64_t length = text.size();
  file_.write(std::as_bytes(std::span(&length, 1)));
  file_.write(text);
}

void SafetensorsWriter::append_bytes(std::span<const std::byte> bytes) {
  while (current_ < tensors_.size()) {
    const size_t wanted = bytes_of(tensors_[current_]).value_or(0) - written_of_current_;
    const std::span<const std::byte> part = bytes.first(std::min(wanted, bytes.size()));
    file_.write(part);
    data_checksums_[current_] = extend_crc(data_checksums_[current_], part.data(), part.size());
    written_of_current_ += part.size();
    bytes = bytes.subspan(part.size());
    if (part.size() < wanted) return;
    ++current_;
    written_of_current_ = 0;
  }
  if (!bytes.empty()) fail("{} bytes were written after the last tensor.", bytes.size());
}

void SafetensorsWriter::commit() {
  append_bytes({});  // passes over empty tensors
  if (current_ < tensors_.size()) fail("The tensor {} was not written in full.", tensors_[current_].name);
  Checksum checksum(metadata_);
  for (size_t i = 0; i < tensors_.size(); ++i) checksum.add_tensor(tensors_[i], data_checksums_[i]);
  file_.overwrite(checksum_offset_, checksum.finish());
  file_.commit();
}

SafetensorsReader::SafetensorsReader(const std::filesystem::path& path) : file_(std::make_shared<InputFile>(path)) {
  if (!file_->seekable()) refuse("{} is a pipe or a device. A model must be in a file.", file_->name());
  read_header();
  verify_checksum();
}

void SafetensorsReader::read_header() {
  const std::optional<size_t> length = header_length(*file_);
  if (!length) {
    refuse("{} is not a model, or is damaged: it does not start as a safetensors file.{}", file_->name(),
           file_->name().ends_with(".csv") ? " Name the model first, and then the table." : "");
  }
  const size_t data_start = kLengthBytes + *length;
  if (data_start > file_->size()) {
    refuse_damaged(
        fmt::format("it is cut short, with {} bytes where its header alone takes {}", file_->size(), data_start));
  }
  std::string text(*length, '\0');
  file_->read_at(kLengthBytes, std::as_writable_bytes(std::span(text)));
  const json header = json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!header.is_object() || text.find('\0') != std::string::npos) refuse_damaged("its header is not JSON");

  for (const auto& item : header.items()) {
    const json& value = item.value();
    if (!value.is_object()) refuse_damaged(fmt::format("the entry {} is malformed", excerpt(item.key())));
    if (item.key() == kMetadataKey) {
      for (const auto& pair : value.items()) {
        if (!pair.value().is_string()) refuse_damaged("its metadata is not text");
        metadata_[pair.key()] = pair.value().get<std::string>();
      }
      continue;
    }
    const auto shape = sizes_at(value, "shape");
    const auto offsets = sizes_at(value, "data_offsets");
    const auto dtype = value.find("dtype");
    if (!shape || !offsets || offsets->size() != 2 || offsets->front() > offsets->back() ||
        offsets->back() > SIZE_MAX - data_start || dtype == value.end() || !dtype->is_string()) {
      refuse_damaged(fmt::format("the entry {} is malformed", excerpt(item.key())));
    }
    Entry entry{{item.key(), dtype_named(dtype->get<std::string>()), *shape},
                data_start + offsets->front(),
                offsets->back() - offsets->front()};
    if (entry.info.dtype != DType::other && bytes_of(entry.info) != entry.bytes) {
      refuse_damaged(fmt::format("the shape of {} does not match its size", excerpt(item.key())));
    }
    entries_.emplace(item.key(), std::move(entry));
  }
  check_layout(data_start);
}

void SafetensorsReader::check_layout(size_t data_start) const {
  std::vector<std::pair<size_t, size_t>> extents;
  extents.reserve(entries_.size());
  for (const auto& [name, entry] : entries_) extents.emplace_back(entry.offset, entry.bytes);
  std::ranges::sort(extents);
  size_t end = data_start;
  for (const auto& [offset, bytes] : extents) {
    if (offset != end) refuse_damaged("its tensors overlap or leave gaps");
    end += bytes;
  }
  if (end != file_->size()) {
    refuse_damaged(fmt::format("it is {}, with {} bytes where its header describes {}",
                               end > file_->size() ? "cut short" : "too long", file_->size(), end));
  }
}

void SafetensorsReader::verify_checksum() const {
  const auto stored = metadata_.find(kChecksumKey);
  if (stored == metadata_.end()) {
    // Damage to the key must not pass for its removal.
    if (std::ranges::any_of(metadata_, [](const auto& entry) { return entry.second.starts_with("crc32:"); }))
      refuse_damaged("its checksum is under another name");
    return;
  }
  Checksum checksum(metadata_);
  for (const auto& [name, entry] : entries_) checksum.add_tensor(entry.info, file_->crc_of(entry.offset, entry.bytes));
  if (checksum.finish() != stored->second) {
    refuse("{} is damaged: its checksum does not match. If you edited it on purpose, remove '{}' from its metadata.",
           file_->name(), kChecksumKey);
  }
}

std::vector<TensorInfo> SafetensorsReader::tensors() const {
  std::vector<TensorInfo> all;
  all.reserve(entries_.size());
  for (const auto& [name, entry] : entries_) all.push_back(entry.info);
  return all;
}

const TensorInfo* SafetensorsReader::find(std::string_view name) const {
  const auto found = entries_.find(name);
  return found == entries_.end() ? nullptr : &found->second.info;
}

const SafetensorsReader::Entry& SafetensorsReader::entry(std::string_view name) const {
  const auto found = entries_.find(name);
  if (found == entries_.end()) refuse_damaged(fmt::format("it lacks the tensor {}", name));
  return found->second;
}

void SafetensorsReader::expect(std::string_view name, DType dtype, const std::vector<size_t>& shape) const {
  const TensorInfo& found = entry(name).info;
  if (found.dtype != dtype || found.shape != shape) {
    refuse_damaged(fmt::format("the tensor {} is {} [{}] where {} [{}] belongs", name, dtype_name(found.dtype),
                               fmt::join(found.shape, ", "), dtype_name(dtype), fmt::join(shape, ", ")));
  }
}

void SafetensorsReader::read_bytes(std::string_view name, DType dtype, size_t offset,
                                   std::span<std::byte> bytes) const {
  const Entry& found = entry(name);
  if (found.info.dtype != dtype || offset > found.bytes || bytes.size() > found.bytes - offset) {
    refuse_damaged(fmt::format("the tensor {} is too small or has the wrong type", name));
  }
  file_->read_at(found.offset + offset, bytes);
}

void SafetensorsReader::refuse_damaged(std::string_view why) const { refuse("{} is damaged: {}.", file_->name(), why); }

bool looks_like_safetensors(const std::filesystem::path& path) {
  try {
    std::error_code ignored;
    return is_regular_file(path, ignored) && header_length(InputFile(path)).has_value();
  } catch (const Error&) {
    return false;
  }
}

}  // namespace manyfit
