#pragma once

#include <cstddef>
#include <cstdlib>
#include <memory>
#include <new>
#include <string>

namespace manyfit {

/// Bytes that this process can still take, within the machine's memory and the limits of its container and shell.
size_t available_memory();

/// "1.5 GB".
std::string format_bytes(double bytes);

/// Zeroed numbers that start on a cache line. A large buffer takes memory only as its pages are first written.
template <class T>
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(size_t size) : block_(std::calloc(size * sizeof(T) + kAlignment, 1)), size_(size) {
    if (!block_) throw std::bad_alloc();
  }

  T* data() const {
    void* start = block_.get();
    size_t space = kAlignment;
    return static_cast<T*>(std::align(kAlignment, 0, start, space));
  }
  size_t size() const { return size_; }

 private:
  static constexpr size_t kAlignment = 64;
  struct Free {
    void operator()(void* block) const { std::free(block); }
  };

  std::unique_ptr<void, Free> block_;
  size_t size_ = 0;
};

}  // namespace manyfit
