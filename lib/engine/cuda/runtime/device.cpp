#include "lib/engine/cuda/runtime/device.hpp"

#include <atomic>

#include <fmt/format.h>
#include <unistd.h>

#include "lib/engine/cuda/runtime/selection.hpp"
#include "lib/engine/cuda/runtime/status.hpp"

namespace manyfit::cuda {
namespace {

constexpr const char* kAfterFork =
    "CUDA does not work in a process forked from one that had started it. Fork before CUDA starts, or start workers "
    "with multiprocessing's method 'spawn'.";

std::atomic<pid_t> starter = 0;  ///< the process in which we started CUDA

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
  if (status == cudaErrorInitializationError) {  // the answer in a child of PyTorch, whose start we did not see
    return {{}, fmt::format("The NVIDIA driver did not start. {} Otherwise check nvidia-smi.", kAfterFork), true};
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
    int time_limit = 0;
    dismiss(cudaDeviceGetAttribute(&time_limit, cudaDevAttrKernelExecTimeout, index));
    found.devices.push_back({index, facts.name, 10 * facts.major + facts.minor, facts.multiProcessorCount,
                             facts.totalGlobalMem, facts.sharedMemPerBlockOptin, facts.sharedMemPerMultiprocessor,
                             time_limit != 0});
  }
  return count > 0 ? found : without_devices(cudaErrorNoDevice);
}

}  // namespace

std::string Device::name() const { return fmt::format("cuda:{}", index); }

size_t Device::free_memory() const {
  const Selection selection(*this);
  size_t free = 0;
  size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "measure free memory");
  return free;
}

const Survey& survey() {
  if (is_forked()) {
    static const Survey none{{}, kAfterFork, true};
    return none;
  }
  static const Survey found = [] {
    starter = getpid();  // first, since the driver takes long and another thread may fork meanwhile
    Survey answer = ask_driver();
    if (answer.devices.empty()) starter = 0;
    return answer;
  }();
  return found;
}

bool is_forked() noexcept {
  const pid_t process = starter;
  return process != 0 && process != getpid();
}

std::unique_lock<std::recursive_mutex> exclusive_access() {
  static std::recursive_mutex mutex;
  return std::unique_lock(mutex);
}

}  // namespace manyfit::cuda
