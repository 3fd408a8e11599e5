// A product's operands, and a way through some of its loops that costs one addition for each operand.
#pragma once

#include "lib/engine/cpu/fused/frame.hpp"

namespace manyfit::cpu::MANYFIT_ISA {

/// An operand, with its strides in floats.
struct Factor {
  float* first = nullptr;
  size_t panel = 0;  ///< from one to the next; zero unless it is in lanes
  int64_t strides[program::kMaxRank]{};

  Factor() = default;
  MANYFIT_INLINE Factor(const Frame& frame, const program::Instruction& instruction, int index) {
    const program::Operand& operand = frame.operand(instruction, index);
    const bool in_lanes = operand.space == program::Space::lanes;
    first = in_lanes ? frame.buffer(instruction, index).data + operand.first_line * kPanel : frame.flat(operand);
    panel = in_lanes ? frame.buffer(instruction, index).stride : 0;
    for (int axis = 0; axis < program::kMaxRank; ++axis)
      strides[axis] = operand.strides[axis] * (in_lanes ? kPanel : 1);
  }

  MANYFIT_INLINE int64_t along(int axis) const { return program::stride_along(strides, axis); }
  /// How far the vector of this row lies from that of the first.
  MANYFIT_INLINE int64_t to_row(int row) const {
    return panel == 0 ? 0 : row / kPanel * static_cast<int64_t>(panel) + row % kPanel;
  }
};

/// Used as `do { ... walk.at[operand] ... } while (walk.next())`, after which it is back at its start.
template <int Operands>
class Walk {
 public:
  /// The last loop that is added is the innermost.
  MANYFIT_INLINE void add(int64_t extent, const Factor* operands, int axis) {
    Loop& loop = loops_[rank_++];
    loop.extent = loop.left = extent;
    for (int i = 0; i < Operands; ++i) loop.strides[i] = operands[i].strides[axis];
    turns *= extent;
  }

  MANYFIT_INLINE bool next() {
    for (Loop* loop = loops_ + rank_; loop-- != loops_;) {
      if (--loop->left > 0) {
        for (int i = 0; i < Operands; ++i) at[i] += loop->strides[i];
        return true;
      }
      loop->left = loop->extent;
      for (int i = 0; i < Operands; ++i) at[i] -= loop->strides[i] * (loop->extent - 1);
    }
    return false;
  }

  int64_t at[Operands]{};
  int64_t turns = 1;

 private:
  struct Loop {
    int64_t extent, left;
    int64_t strides[Operands];
  };

  int rank_ = 0;
  Loop loops_[program::kMaxRank];
};

/// For a kernel that sums across the lanes. It clears only the operand's own lines, which may be few of its buffer's.
[[gnu::noinline]] inline void clear_spare_lanes(const Factor& operand, const program::Instruction& instruction,
                                                int rows) {
  if (rows % kLanes == 0) return;
  Walk<1> lines;
  for (int axis = 1; axis < instruction.rank; ++axis) {
    if (operand.strides[axis] != 0) lines.add(instruction.extents[axis], &operand, axis);
  }
  const Mask real = first_lanes(rows % kLanes);
  float* last = operand.first + operand.to_row(rows / kLanes * kLanes);
  do {
    select(real, Vec::load(last + lines.at[0]), Vec(0)).store(last + lines.at[0]);
  } while (lines.next());
}

}  // namespace manyfit::cpu::MANYFIT_ISA
