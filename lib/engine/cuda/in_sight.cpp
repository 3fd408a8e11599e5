#include "lib/engine/cuda/in_sight.hpp"

#include <unistd.h>

namespace manyfit::cuda {

bool has_driver_files() {
  return access("/dev/nvidiactl", F_OK) == 0 || access("/usr/lib/wsl/lib/libcuda.so.1", F_OK) == 0;
}

}  // namespace manyfit::cuda
