#pragma once

#include <vector>

#include "lib/engine/cpu/fused/kernels.hpp"

namespace manyfit::cpu {

/// The kernels that this processor can run, the fastest first.
std::vector<const Kernels*> supported_kernels();

/// The fastest, unless the environment variable MANYFIT_ISA names another, as it may to get the same bits on unlike
/// machines.
const Kernels& chosen_kernels();

}  // namespace manyfit::cpu
