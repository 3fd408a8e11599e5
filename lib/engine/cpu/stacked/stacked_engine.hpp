#pragma once

#include <memory>

#include "lib/engine/engine.hpp"

namespace manyfit::cpu {

/// Members step together, one batched operation at a time. With T = double this is the reference for all engines.
template <class T>
std::unique_ptr<Engine> make_stacked_engine(StackSpec spec);

}  // namespace manyfit::cpu
