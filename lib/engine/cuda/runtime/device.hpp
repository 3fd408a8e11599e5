// The GPUs of this machine.
#pragma once

#include <cstddef>
#include <mutex>
#include <string>
#include <vector>

namespace manyfit::cuda {

struct Device {
  int index = 0;
  std::string model{};
  int capability = 0;  ///< 90 for compute capability 9.0
  int multiprocessors = 0;
  size_t memory = 0;
  size_t shared_per_block = 0;  ///< bytes, after the opt-in
  size_t shared_per_multiprocessor = 0;
  bool has_watchdog = false;  ///< whether it drives a display, so that a kernel may run for only a few seconds

  /// "cuda:0".
  std::string name() const;
  bool has_tf32() const { return capability >= 80; }
  /// In one multiprocessor's shared memory, of which the driver takes 1 KiB for each.
  size_t blocks_that_fit(size_t shared_bytes) const { return shared_per_multiprocessor / (shared_bytes + 1024); }

  size_t free_memory() const;
};

struct Survey {
  std::vector<Device> devices;
  std::string problem{};  ///< why there are none, as a sentence
  bool fault = false;     ///< whether the machine seems meant to have one
};

/// Asks the driver once. It starts no device, and without a driver it costs one failed dlopen. A forked child has none.
const Survey& survey();

/// Whether this process was forked from one in which survey() had started CUDA. Then no CUDA call may be made, and no
/// lock of this folder taken: a thread that the fork left behind may hold it.
bool is_forked() noexcept;

/// Freeing memory and starting cuBLAS wait for the whole device, which would void a graph that another thread is
/// capturing. All three hold this lock, as does any use of the cuBLAS handles that engines share.
std::unique_lock<std::recursive_mutex> exclusive_access();

}  // namespace manyfit::cuda
