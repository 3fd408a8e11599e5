#include <cstdio>
#include <cstdlib>

#include "lib/engine/cuda/cuda_backend.hpp"
#include "tests/conformance/candidates.hpp"

namespace manyfit::conformance {

/// Every engine and precision of the first GPU.
std::vector<Backend> candidates() {
  std::vector<Backend> all = cuda::backends();
  if (all.empty()) {
    std::printf("SKIPPED: %s\n", cuda::presence().problem.c_str());
    std::exit(0);
  }
  const std::string first = all[0].device;
  std::erase_if(all, [&](const Backend& backend) { return backend.device != first; });
  return all;
}

}  // namespace manyfit::conformance
