#include "lib/engine/cpu/cpu_backend.hpp"
#include "tests/conformance/candidates.hpp"

namespace manyfit::conformance {

std::vector<Backend> candidates() { return cpu::backends(); }

}  // namespace manyfit::conformance
