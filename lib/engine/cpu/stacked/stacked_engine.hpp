#pragma once

#include <memory>

#include "lib/engine/engine.hpp"

namespace manyfit::cpu {

/// Members step together, through flat programs without any hand-written kernel. With T = double this is the reference
/// for all engines.
template <class T>
std::unique_ptr<Engine> make_stacked_engine(StackSpec spec);

/// Of one thread, in numbers.
size_t stacked_workspace_size(const Network& network, size_t batch_size);

}  // namespace manyfit::cpu
