#include "lib/io/bytes/input_file.hpp"

#include <cerrno>
#include <cstdlib>
#include <system_error>
#include <vector>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/core/fail.hpp"
#include "lib/io/bytes/crc.hpp"

namespace manyfit {

std::string last_system_error() { return std::generic_category().message(errno); }

InputFile::InputFile(const std::filesystem::path& path) : name_(path == "-" ? "standard input" : path.string()) {
  if (std::error_code ignored; path != "-" && is_directory(path, ignored)) refuse("{} is a folder, not a file.", name_);
  descriptor_ = path == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor_ < 0) refuse("Cannot open {}: {}.", name_, last_system_error());

  // Standard input may be a file of which the shell has already read a part.
  struct stat status {};
  seekable_ = fstat(descriptor_, &status) == 0 && S_ISREG(status.st_mode) && lseek(descriptor_, 0, SEEK_CUR) == 0;
  size_ = seekable_ ? static_cast<size_t>(status.st_size) : 0;
}

InputFile::~InputFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

std::shared_ptr<InputFile> InputFile::scratch(std::string name) {
  std::error_code error;
  const std::filesystem::path folder = std::filesystem::temp_directory_path(error);
  std::string pattern = (error ? "/tmp" : folder) / "manyfit-XXXXXX";
  std::shared_ptr<InputFile> file(new InputFile());
  file->name_ = std::move(name);
  file->descriptor_ = mkstemp(pattern.data());
  if (file->descriptor_ < 0) {
    fail("Cannot make a temporary copy of {}: {}. Set TMPDIR to a folder that can be written.", file->name_,
         last_system_error());
  }
  unlink(pattern.c_str());
  return file;
}

void InputFile::append(std::span<const char> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) {
      fail("Cannot make a temporary copy of {}: {}. Set TMPDIR to a folder with more room.", name_,
           last_system_error());
    }
    size_ += static_cast<size_t>(count);
    bytes = bytes.subspan(static_cast<size_t>(count));
  }
}

size_t InputFile::read_some(size_t offset, std::span<std::byte> bytes) const {
  while (true) {
    const ssize_t count = seekable_ ? pread(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset))
                                    : read(descriptor_, bytes.data(), bytes.size());
    if (count >= 0) return static_cast<size_t>(count);
    if (errno != EINTR) fail("Cannot read {}: {}.", name_, last_system_error());
  }
}

void InputFile::read_at(size_t offset, std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const size_t count = offset < size_ ? read_some(offset, bytes) : 0;
    if (count == 0) refuse("{} is cut short: it ends before byte {}.", name_, offset + bytes.size());
    offset += count;
    bytes = bytes.subspan(count);
  }
}

uint32_t InputFile::crc_of(size_t offset, size_t length) const {
  std::vector<std::byte> buffer(std::min(length, size_t{1} << 18));
  uint32_t crc = 0;
  for (size_t done = 0; done < length; done += buffer.size()) {
    buffer.resize(std::min(buffer.size(), length - done));
    read_at(offset + done, buffer);
    crc = extend_crc(crc, buffer.data(), buffer.size());
  }
  return crc;
}

}  // namespace manyfit
