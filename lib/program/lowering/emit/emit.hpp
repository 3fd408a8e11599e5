#pragma once

#include "lib/program/lowering/instructions.hpp"

namespace manyfit::graph {

/// Adds the instructions for `effects`, which are made of primitives but for casts, and of the nodes of effects.hpp.
/// It chooses each tensor's layout, and fuses what it can.
void emit(Operands effects, const std::vector<Stage>& stages, Program& program, InstructionList& list);

}  // namespace manyfit::graph
