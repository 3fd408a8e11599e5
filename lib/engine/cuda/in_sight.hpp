// Whether the machine seems to have an NVIDIA GPU, without starting CUDA. Only messages depend on it.
#pragma once

#include <cstdlib>
#include <string_view>

namespace manyfit::cuda {

/// Whether NVIDIA's driver has made its files.
bool has_driver_files();

inline bool gpu_is_in_sight() {
  // The driver reads the list up to the first entry that is no index or UUID, such as -1 or Slurm's NoDevFiles.
  const char* variable = std::getenv("CUDA_VISIBLE_DEVICES");
  const std::string_view list = variable != nullptr ? variable : "0";
  const bool names_one = list.find_first_of("0123456789") == 0 || list.starts_with("GPU-") || list.starts_with("MIG-");
  return names_one && has_driver_files();
}

}  // namespace manyfit::cuda
