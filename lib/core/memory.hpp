#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <new>
#include <span>
#include <string>

namespace manyfit {

/// Bytes that this process can still take, within the machine's memory and the limits of its container and shell.
size_t available_memory();

/// For memory that is about to be written all over. It then takes far fewer page faults and entries of the TLB.
void ask_for_huge_pages(void* start, size_t bytes);

/// "1.5 GB".
std::string format_bytes(double bytes);

/// Zeroed numbers that start on a cache line. A large buffer takes memory only as its pages are first written.
template <class T>
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(size_t size) : Buffer(std::calloc(size * sizeof(T) + kAlignment, 1), size) {}
  static Buffer uninitialized(size_t size) { return {std::malloc(size * sizeof(T) + kAlignment), size}; }

  T* data() const {
    void* start = block_.get();
    size_t space = kAlignment;
    return static_cast<T*>(std::align(kAlignment, 0, start, space));
  }
  size_t size() const { return size_; }

  /// Keeps the first `kept` numbers and adds `more` after them. A large buffer grows in place, with no second copy.
  void append(size_t kept, std::span<const T> more) {
    const ptrdiff_t offset = block_ ? reinterpret_cast<char*>(data()) - static_cast<char*>(block_.get()) : 0;
    void* grown = std::realloc(block_.get(), (kept + more.size()) * sizeof(T) + kAlignment);
    if (grown == nullptr) throw std::bad_alloc();
    static_cast<void>(block_.release());
    block_.reset(grown);
    std::memmove(data(), static_cast<char*>(grown) + offset, kept * sizeof(T));  // the alignment may have changed
    std::copy(more.begin(), more.end(), data() + kept);
    size_ = kept + more.size();
  }

 private:
  static constexpr size_t kAlignment = 64;
  struct Free {
    void operator()(void* block) const { std::free(block); }
  };

  Buffer(void* block, size_t size) : block_(block), size_(size) {
    if (!block_) throw std::bad_alloc();
  }

  std::unique_ptr<void, Free> block_;
  size_t size_ = 0;
};

/// For a std::vector that starts on a cache line.
template <class T>
struct OnCacheLine {
  using value_type = T;  // NOLINT(readability-identifier-naming)
  static constexpr std::align_val_t kAlignment{64};

  T* allocate(size_t count) { return static_cast<T*>(::operator new(count * sizeof(T), kAlignment)); }
  void deallocate(T* block, size_t /*count*/) { ::operator delete(block, kAlignment); }
  bool operator==(const OnCacheLine&) const = default;
};

}  // namespace manyfit
