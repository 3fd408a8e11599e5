#include <algorithm>
#include <cerrno>
#include <random>
#include <system_error>
#include <utility>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <manyfit/detail/atomic_file.hpp>

#include "lib/core/fail.hpp"
#include "lib/io/bytes/input_file.hpp"
#include "lib/io/source.hpp"

namespace manyfit::detail {
namespace {

namespace fs = std::filesystem;

constexpr size_t kBufferBytes = size_t{1} << 18;
constexpr mode_t kNewFileMode = 0666;

/// The file to replace, so that a link stays a link. Empty for a device, a pipe or a descriptor such as /dev/stdout.
fs::path destination_of(fs::path path) {
  constexpr int kMaxLinks = 40;
  std::error_code error;
  if (const fs::file_status status = fs::status(path, error); exists(status) && !is_regular_file(status)) return {};
  for (int links = 0; links < kMaxLinks && is_symlink(path, error); ++links) {
    if (fs::canonical(fs::absolute(path).parent_path(), error).string().starts_with("/proc/")) return {};
    path = path.parent_path() / read_symlink(path, error);
  }
  return fs::absolute(path);
}

fs::path temporary_beside(const fs::path& destination) {
  std::random_device random;
  return destination.parent_path() / fmt::format(".manyfit-{:08x}{:08x}.tmp", random(), random());
}

/// A file without a name leaves nothing behind when the process is killed. Not every file system has them.
int open_unnamed([[maybe_unused]] const fs::path& folder) {
#ifdef O_TMPFILE
  if (access("/proc/self/fd", X_OK) == 0) return open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, kNewFileMode);
#endif
  return -1;
}

/// Opened anew, a file that a standard stream goes to would have two positions, and each would write over the other.
int open_directly(const fs::path& path, const struct stat& target) {
  for (const int standard : {STDOUT_FILENO, STDERR_FILENO}) {
    struct stat own {};
    if (!S_ISCHR(target.st_mode) && fstat(standard, &own) == 0 && own.st_dev == target.st_dev &&
        own.st_ino == target.st_ino) {
      return fcntl(standard, F_DUPFD_CLOEXEC, 0);
    }
  }
  return open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
}

/// Under the number of a standard stream that is closed, a file would get all that is written to the stream.
int clear_of_standard_streams(int descriptor) {
  if (descriptor > STDERR_FILENO) return descriptor;
  const int moved = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  if (moved < 0) return descriptor;
  close(descriptor);
  return moved;
}

/// False if the disk is known to lack the room.
bool reserve([[maybe_unused]] int descriptor, [[maybe_unused]] size_t bytes) {
#ifdef FALLOC_FL_KEEP_SIZE
  if (fallocate(descriptor, FALLOC_FL_KEEP_SIZE, 0, static_cast<off_t>(bytes)) != 0)
    return errno != ENOSPC && errno != EDQUOT;
#endif
  return true;
}

/// Makes the rename itself survive a power cut, where the file system allows it.
void sync_folder(const fs::path& folder) {
  const int descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;
  fsync(descriptor);
  close(descriptor);
}

}  // namespace

AtomicFile::AtomicFile(const fs::path& path) : path_(path) {
  if (path.empty()) refuse("The name of the output file is empty.");
  destination_ = destination_of(path);
  struct stat previous {};
  const bool replaces = stat(path.c_str(), &previous) == 0;
  if (replaces ? access(path.c_str(), W_OK) != 0 : errno != ENOENT) {
    refuse("Cannot write {}: {}.", path.string(), last_system_error());
  }

  if (destination_.empty()) {
    descriptor_ = open_directly(path, previous);
  } else if (descriptor_ = open_unnamed(destination_.parent_path()); descriptor_ < 0) {
    temporary_ = temporary_beside(destination_);
    descriptor_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, kNewFileMode);
  }
  if (descriptor_ < 0) {
    refuse("Cannot write {}: {}.", path.string(), errno == ENOENT ? "its folder does not exist" : last_system_error());
  }
  descriptor_ = clear_of_standard_streams(descriptor_);
  if (replaces && !destination_.empty()) fchmod(descriptor_, previous.st_mode & ACCESSPERMS);
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  if (pending_.size() + bytes.size() > kBufferBytes) flush();
  if (bytes.size() > kBufferBytes) {
    write_through(bytes);
  } else {
    pending_.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  }
}

void AtomicFile::overwrite(size_t offset, std::string_view text) {
  if (destination_.empty() && path_ != "/dev/null") refuse("Cannot write {}: this needs a real file.", path_.string());
  flush();
  if (std::cmp_not_equal(pwrite(descriptor_, text.data(), text.size(), static_cast<off_t>(offset)), text.size())) {
    fail_to_write();
  }
}

void AtomicFile::commit() {
  flush();
  if (destination_.empty()) return;
  if (fsync(descriptor_) != 0 && errno != EINVAL) fail_to_write();
  if (temporary_.empty()) {
    const fs::path name = temporary_beside(destination_);
    const std::string unnamed = fmt::format("/proc/self/fd/{}", descriptor_);
    if (linkat(AT_FDCWD, unnamed.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) != 0) fail_to_write();
    temporary_ = name;
  }
  if (close(std::exchange(descriptor_, -1)) != 0) fail_to_write();
  if (rename(temporary_.c_str(), destination_.c_str()) != 0) {
    if (errno != EBUSY && errno != EPERM && errno != EACCES && errno != EXDEV) fail_to_write();
    copy_over_destination();
    unlink(temporary_.c_str());
  }
  temporary_.clear();
  sync_folder(destination_.parent_path());
}

void AtomicFile::copy_over_destination() {
  const InputFile source(temporary_);
  descriptor_ = open(destination_.c_str(), O_WRONLY | O_NOFOLLOW | O_CLOEXEC);
  if (descriptor_ < 0 || !reserve(descriptor_, source.size())) fail_to_write();
  intact_ = false;
  for (size_t done = 0; done < source.size(); done += kBufferBytes) {
    pending_.resize(std::min(kBufferBytes, source.size() - done));
    source.read_at(done, std::as_writable_bytes(std::span(pending_)));
    flush();
  }
  if (ftruncate(descriptor_, static_cast<off_t>(source.size())) != 0 || (fsync(descriptor_) != 0 && errno != EINVAL) ||
      close(std::exchange(descriptor_, -1)) != 0) {
    fail_to_write();
  }
}

void AtomicFile::flush() {
  write_through(std::as_bytes(std::span(pending_)));
  pending_.clear();
}

void AtomicFile::write_through(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count >= 0) {
      bytes = bytes.subspan(static_cast<size_t>(count));
    } else if (errno != EINTR) {
      fail_to_write();
    }
  }
}

void AtomicFile::fail_to_write() const {
  const std::string cause = errno == ENOENT ? "its folder does not exist" : last_system_error();
  fail("Cannot write {}: {}.{}", path_.string(), cause,
       destination_.empty() || !intact_ ? "" : " Any earlier file of that name is unchanged.");
}

void check_writable(const fs::path& path, std::span<const fs::path> inputs) {
  std::error_code error;
  if (is_directory(path, error)) refuse("Cannot write {}: it is a folder. Name a file.", path.string());
  for (const fs::path& input : inputs) {
    if (is_regular_file(path, error) && equivalent(path, input == "-" ? "/dev/stdin" : Source(input).path(), error)) {
      refuse("Cannot write {}: it is also an input. Choose another name.", path.string());
    }
    if (is_directory(input, error) && is_regular_file(path, error) && is_table_file(path) &&
        equivalent(destination_of(path).parent_path(), input, error)) {
      refuse("Cannot write {}: it is one of the tables in {}. Choose another name.", path.string(), input.string());
    }
  }
  // Opening a pipe would wait for its reader, and closing it would send the reader away.
  if (!is_fifo(path, error)) const AtomicFile trial(path);
}

}  // namespace manyfit::detail
