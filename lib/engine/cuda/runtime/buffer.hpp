#pragma once

#include <cstddef>
#include <memory>

namespace manyfit::cuda {

/// Memory on the selected device, with no defined contents. Throws OutOfDeviceMemory.
void* allocate(size_t bytes);

struct Release {
  void operator()(void* memory) const noexcept;
};

/// Owns an array in device memory.
template <class T>
class DeviceBuffer {
 public:
  DeviceBuffer() = default;
  explicit DeviceBuffer(size_t size) { reserve(size); }

  /// Makes room for `size` values. Growing loses the contents.
  T* reserve(size_t size) {
    if (size > size_) {
      *this = {};
      memory_.reset(allocate(size * sizeof(T)));
      size_ = size;
    }
    return data();
  }

  T* data() const { return static_cast<T*>(memory_.get()); }
  size_t size() const { return size_; }

 private:
  std::unique_ptr<void, Release> memory_;
  size_t size_ = 0;
};

}  // namespace manyfit::cuda
