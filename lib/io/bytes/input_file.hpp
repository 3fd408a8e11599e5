#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>

namespace manyfit {

/// What the last failed system call reported, in words.
std::string last_system_error();

/// An open file or pipe. "-" is standard input.
class InputFile {
 public:
  explicit InputFile(const std::filesystem::path& path);
  InputFile(InputFile&&) = delete;
  ~InputFile();

  /// An empty file in the temporary folder, which vanishes when it is closed. Messages call it `name`.
  static std::shared_ptr<InputFile> scratch(std::string name);
  void append(std::span<const char> bytes);

  const std::string& name() const { return name_; }
  int descriptor() const { return descriptor_; }
  bool seekable() const { return seekable_; }
  /// Zero for a pipe.
  size_t size() const { return size_; }

  /// Up to `bytes.size()` bytes, and none only at the end. A pipe ignores `offset`.
  size_t read_some(size_t offset, std::span<std::byte> bytes) const;
  /// Exactly that many. Safe from several threads.
  void read_at(size_t offset, std::span<std::byte> bytes) const;
  uint32_t crc_of(size_t offset, size_t length) const;

 private:
  InputFile() = default;

  std::string name_;
  int descriptor_ = -1;
  bool seekable_ = true;
  size_t size_ = 0;
};

}  // namespace manyfit
