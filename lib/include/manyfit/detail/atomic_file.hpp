#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace manyfit::detail {

/// A file that appears whole or not at all. Until `commit` succeeds, whatever was at the path stays as it was.
/// A device or a pipe, which cannot be replaced, is written directly. A file that may be written but not
/// replaced, such as a bind mount or another user's in a sticky folder, is copied over once the new content is whole.
class AtomicFile {
 public:
  explicit AtomicFile(const std::filesystem::path& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  /// Replaces bytes that were already written.
  void overwrite(size_t offset, std::string_view text);
  /// Flushes to the disk and moves the file into place.
  void commit();

 private:
  void flush();
  void copy_over_destination();
  void write_through(std::span<const std::byte> bytes);
  [[noreturn]] void fail_to_write() const;

  std::filesystem::path path_;
  std::filesystem::path destination_;  // `path_` with links followed; empty for a device or a pipe
  std::filesystem::path temporary_;    // empty while the file has no name
  std::string pending_;
  int descriptor_ = -1;
  bool intact_ = true;  // whether the destination still has what it had
};

/// Refuses a path that cannot be written, or that is one of `inputs`. Call it before the work whose result goes there.
void check_writable(const std::filesystem::path& path, std::span<const std::filesystem::path> inputs = {});

}  // namespace manyfit::detail
