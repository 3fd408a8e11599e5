// The safetensors format: a JSON header that places each tensor, then the tensors' bytes.
//
// Files written here carry "checksum" in their metadata: a CRC-32 of the other metadata, of the tensors' names, types
// and shapes, and of their data. It does not depend on the order or spacing in which another tool saves them again.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include <manyfit/detail/atomic_file.hpp>

namespace manyfit {

class InputFile;

enum class DType { F32, F64, I64, I32, U32, U8, other };  // NOLINT(readability-identifier-naming): the format's names

template <class T>
constexpr DType kDTypeOf = std::is_same_v<T, float>      ? DType::F32
                           : std::is_same_v<T, double>   ? DType::F64
                           : std::is_same_v<T, int64_t>  ? DType::I64
                           : std::is_same_v<T, int32_t>  ? DType::I32
                           : std::is_same_v<T, uint32_t> ? DType::U32
                           : std::is_same_v<T, char>     ? DType::U8
                                                         : DType::other;

struct TensorInfo {
  std::string name;
  DType dtype = DType::F32;
  std::vector<size_t> shape;
};

using Metadata = std::map<std::string, std::string, std::less<>>;

/// Writes a file atomically, holding none of the data.
class SafetensorsWriter {
 public:
  SafetensorsWriter(const std::filesystem::path& path, std::vector<TensorInfo> tensors, Metadata metadata);

  /// The next values, in the order in which the tensors were declared. A piece may have any length.
  template <std::ranges::contiguous_range Values>
  void append(const Values& values) {
    append_bytes(std::as_bytes(std::span(values)));
  }
  void append_bytes(std::span<const std::byte> bytes);
  /// Moves the file into place, once every tensor is complete.
  void commit();

 private:
  detail::AtomicFile file_;
  std::vector<TensorInfo> tensors_;
  Metadata metadata_;
  std::vector<uint32_t> data_checksums_;
  size_t checksum_offset_ = 0;
  size_t current_ = 0;
  size_t written_of_current_ = 0;
};

/// Opening validates the header against the file's size and verifies the checksum, where there is one.
/// Every fault is an InputError that names the file. Reads are safe from several threads.
class SafetensorsReader {
 public:
  explicit SafetensorsReader(const std::filesystem::path& path);

  const Metadata& metadata() const { return metadata_; }
  std::vector<TensorInfo> tensors() const;
  /// Null if there is no such tensor.
  const TensorInfo* find(std::string_view name) const;
  /// Refuses a tensor that is absent or has another type or shape. Call it before allocating for the tensor.
  void expect(std::string_view name, DType dtype, const std::vector<size_t>& shape) const;

  /// A whole tensor, which must have this shape.
  template <class T>
  std::vector<T> read(std::string_view name, const std::vector<size_t>& shape) const {
    expect(name, kDTypeOf<T>, shape);
    std::vector<T> values(entry(name).bytes / sizeof(T));
    read(name, 0, std::span(values));
    return values;
  }
  /// The elements from `first` on, as many as fill `values`.
  template <class T>
  void read(std::string_view name, size_t first, std::span<T> values) const {
    read_bytes(name, kDTypeOf<T>, first * sizeof(T), std::as_writable_bytes(values));
  }

 private:
  struct Entry {
    TensorInfo info;
    size_t offset = 0;
    size_t bytes = 0;
  };

  void read_header();
  void check_layout(size_t data_start) const;
  void verify_checksum() const;
  const Entry& entry(std::string_view name) const;
  void read_bytes(std::string_view name, DType dtype, size_t offset, std::span<std::byte> bytes) const;
  [[noreturn]] void refuse_damaged(std::string_view why) const;

  std::shared_ptr<const InputFile> file_;
  Metadata metadata_;
  std::map<std::string, Entry, std::less<>> entries_;
};

/// Whether a file starts as a safetensors file does. It tells a model from a table, and never throws.
bool looks_like_safetensors(const std::filesystem::path& path);

}  // namespace manyfit
