#pragma once

#include <cstddef>
#include <memory>

#include <cuda.h>

namespace manyfit::cuda {

struct Release {
  CUcontext owner = nullptr;

  void operator()(void* memory) const noexcept;
};
using Allocation = std::unique_ptr<void, Release>;

/// Memory on the selected device, with no defined contents. Throws OutOfDeviceMemory.
Allocation allocate(size_t bytes);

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
      memory_ = allocate(size * sizeof(T));
      size_ = size;
    }
    return data();
  }

  T* data() const { return static_cast<T*>(memory_.get()); }
  size_t size() const { return size_; }

 private:
  Allocation memory_;
  size_t size_ = 0;
};

}  // namespace manyfit::cuda
