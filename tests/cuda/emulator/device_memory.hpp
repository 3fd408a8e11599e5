// Device memory starts full of NaN, and host code that touches it gets a segmentation fault.
#pragma once

#include <cstddef>

namespace emulator {

/// Null if the GPU is full.
void* allocate(int gpu, size_t bytes);
/// False unless `memory` came from allocate().
bool deallocate(void* memory);
size_t allocated_bytes(int gpu);

/// Whether the range lies within one allocation on `gpu`.
bool on_device(int gpu, const void* address, size_t bytes);
bool on_host(const void* address);

/// While this lives, the device is at work and its memory can be touched.
class DeviceAtWork {
 public:
  DeviceAtWork();
  ~DeviceAtWork();
  DeviceAtWork(const DeviceAtWork&) = delete;
  DeviceAtWork& operator=(const DeviceAtWork&) = delete;
};

}  // namespace emulator
