#pragma once

#include <vector>

#include "lib/engine/backend.hpp"

namespace manyfit::conformance {

/// The engines under test. Each program that runs the suite links its own definition.
std::vector<Backend> candidates();

}  // namespace manyfit::conformance
