#pragma once

#include "lib/engine/cpu/fused/kernels.hpp"
#include "lib/engine/cpu/fused/panels.hpp"

namespace manyfit::cpu::MANYFIT_ISA {

/// What an instruction runs on: one member's memory, and one chunk of rows.
struct Frame {
  const Code& code;
  float* spaces[program::kFlatSpaces];
  const float* weights_end;  ///< the one space that has no room to spare after it
  float* scratch;            ///< for the instruction at hand
  const Member& member;
  const uint32_t* places;  ///< of each lane's row in its batch
  int rows = 0;
  bool continues = false;  ///< whether a chunk has gone before

  MANYFIT_INLINE const program::Operand& operand(const program::Instruction& of, int index) const {
    return code.operands[of.first_operand + index];
  }
  /// The first number of an operand that is not in lanes.
  MANYFIT_INLINE float* flat(const program::Operand& own) const {
    return spaces[static_cast<int>(own.space)] + own.offset;
  }
  /// All of the buffer of an operand that is in lanes.
  MANYFIT_INLINE Panels buffer(const program::Instruction& of, int index) const {
    const program::Operand& own = operand(of, index);
    return {spaces[0] + own.offset, Panels::stride_for(static_cast<int>(own.lines))};
  }
  MANYFIT_INLINE void clear_spare_lanes_of(const program::Instruction& of, int index) const {
    clear_spare_lanes(buffer(of, index), static_cast<int>(operand(of, index).lines), rows);
  }
};

}  // namespace manyfit::cpu::MANYFIT_ISA
