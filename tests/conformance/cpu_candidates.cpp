#include "lib/engine/cpu/cpu_backend.hpp"
#include "tests/conformance/candidates.hpp"

namespace manyfit::cpu::sixteen_lanes {
extern const Kernels kKernels;
}

namespace manyfit::conformance {

std::vector<Backend> candidates() {
  std::vector<Backend> backends = cpu::backends();
#ifdef MANYFIT_SIXTEEN_LANES
  backends.push_back(cpu::fused_backend(cpu::sixteen_lanes::kKernels));
#endif
  return backends;
}

}  // namespace manyfit::conformance
