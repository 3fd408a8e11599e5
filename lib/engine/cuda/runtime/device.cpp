#include "lib/engine/cuda/runtime/device.hpp"

#include <fmt/format.h>

#include "lib/engine/cuda/runtime/status.hpp"

namespace manyfit::cuda {
namespace {

Survey without_devices(cudaError_t status) {
  dismiss(status);
  int driver = 0;
  dismiss(cudaDriverGetVersion(&driver));
  if (status == cudaErrorNoDevice) {
    return {{}, "The NVIDIA driver shows no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES."};
  }
  if (driver == 0 || status == cudaErrorStubLibrary) return {{}, "No NVIDIA driver (libcuda.so.1) is installed."};
  if (status == cudaErrorInsufficientDriver) {
    return {{},
            fmt::format("The NVIDIA driver supports CUDA {}.{}, and this program needs {}. Update the driver, or "
                        "rebuild with an older CUDA toolkit.",
                        driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000),
            true};
  }
  return {{}, fmt::format("The NVIDIA driver did not start: {}. Check nvidia-smi.", cudaGetErrorString(status)), true};
}

Survey ask_driver() {
  int count = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess) return without_devices(status);
  Survey found;
  for (int index = 0; index < count; ++index) {
    cudaDeviceProp facts{};
    if (const cudaError_t status = cudaGetDeviceProperties(&facts, index); status != cudaSuccess) {
      return without_devices(status);
    }
    found.devices.push_back({index, facts.name, 10 * facts.major + facts.minor, facts.multiProcessorCount,
                             facts.totalGlobalMem, facts.sharedMemPerBlockOptin, facts.sharedMemPerMultiprocessor});
  }
  return count > 0 ? found : without_devices(cudaErrorNoDevice);
}

}  // namespace

std::string Device::name() const { return fmt::format("cuda:{}", index); }

void Device::select() const { check(cudaSetDevice(index), "start the GPU"); }

size_t Device::free_memory() const {
  select();
  size_t free = 0;
  size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "measure free memory");
  return free;
}

const Survey& survey() {
  static const Survey found = ask_driver();
  return found;
}

std::unique_lock<std::recursive_mutex> exclusive_access() {
  static std::recursive_mutex mutex;
  return std::unique_lock(mutex);
}

}  // namespace manyfit::cuda
