#pragma once

#include <memory>
#include <new>
#include <string>

#include <cuda_runtime_api.h>

namespace manyfit::cuda {

/// A bad_alloc, so that the trainer tries again with fewer members at once, with a message for when it cannot.
class OutOfDeviceMemory : public std::bad_alloc {
 public:
  explicit OutOfDeviceMemory(const std::string& message) : message_(std::make_shared<const std::string>(message)) {}
  const char* what() const noexcept override { return message_->c_str(); }

 private:
  std::shared_ptr<const std::string> message_;  ///< an exception must copy without throwing
};

/// Throws unless `status` is success. `task` completes "CUDA failed to ...".
void check(cudaError_t status, const char* task);

/// For destructors, which cannot throw. A fault of the device stays with it, and the next checked call reports it.
void dismiss(cudaError_t status) noexcept;

}  // namespace manyfit::cuda
