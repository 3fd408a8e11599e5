// An instruction's loops and operands, with one of the loops in the vector lanes.
#pragma once

#include "lib/engine/cpu/fused/frame.hpp"

namespace manyfit::cpu::MANYFIT_ISA {

using program::Instruction;
using program::Loops;
using program::Position;

/// Where an operand's numbers are. Along the loop that is in the lanes, its stride is that of a whole panel.
struct Access {
  float* first;
  int64_t strides[program::kMaxRank];
  int64_t lane_stride;
  bool is_padded;  ///< whether the spare lanes of its last panel may be read and written

  /// For its loads and stores alone.
  MANYFIT_INLINE static Access flat(int64_t lane_stride) { return {nullptr, {}, lane_stride, false}; }

  MANYFIT_INLINE float* at(const Position& position) const { return first + position.offset(strides); }
  /// The second vector of the panel at `panel`.
  MANYFIT_INLINE float* second(float* panel) const { return panel + kLanes * lane_stride; }

  /// The first `count` lanes are real.
  MANYFIT_INLINE Vec load(const float* from, int count) const {
    if (is_padded || (lane_stride == 1 && count >= kLanes)) return Vec::load(from);
    if (lane_stride == 0) return Vec(*from);
    if (lane_stride == 1) return load_first(from, count);
    float values[kLanes]{};
    for (int lane = 0; lane < smaller(count, kLanes); ++lane) values[lane] = from[lane * lane_stride];
    return Vec::load(values);
  }

  MANYFIT_INLINE void store(Vec value, float* to, int count) const {
    if (is_padded || (lane_stride == 1 && count >= kLanes)) return value.store(to);
    if (lane_stride == 1) return store_first(value, to, count);
    for (int lane = 0; lane < smaller(count, kLanes); ++lane) to[lane * lane_stride] = value.lanes[lane];
  }
};

class Nest {
 public:
  /// The rows go in the lanes. Without them it is the innermost loop, or the longest if that is very short.
  MANYFIT_INLINE Nest(const Frame& frame, const Instruction& instruction)
      : loops(instruction, frame.rows), frame_(frame), instruction_(instruction) {
    if (loops.rank == 0) loops.extents[loops.rank++] = 1;
    if (!instruction.has_one_row_loop()) {
      axis = loops.rank - 1;
      for (int other = 0; other < loops.rank && loops.extents[loops.rank - 1] < kFewestLanes; ++other)
        axis = loops.extents[other] > loops.extents[axis] ? other : axis;
    }
    lanes = loops.extents[axis];
    loops.extents[axis] = (lanes + kPanel - 1) / kPanel;
  }

  /// In place: a copy would be read in wide pieces, which wait until all earlier stores have reached the cache.
  MANYFIT_INLINE void locate(int index, Access& own) const {
    const program::Operand& operand = frame_.operand(instruction_, index);
    own.is_padded = operand.space == program::Space::lanes;
    if (own.is_padded) {
      for (int each = 0; each < program::kMaxRank; ++each) own.strides[each] = operand.strides[each] * kPanel;
      const Panels all = frame_.buffer(instruction_, index);
      own.first = all.data + operand.first_line * kPanel;
      own.lane_stride = 1;
      own.strides[axis] = static_cast<int64_t>(all.stride);
    } else {
      for (int each = 0; each < program::kMaxRank; ++each) own.strides[each] = operand.strides[each];
      own.first = frame_.flat(operand);
      own.lane_stride = operand.strides[axis];
      own.strides[axis] = own.lane_stride * kPanel;
    }
  }
  MANYFIT_INLINE Access access(int index) const {
    Access made;
    locate(index, made);
    return made;
  }

  /// How many lanes of a panel are real.
  MANYFIT_INLINE int lanes_of(int64_t panel) const {
    return static_cast<int>(smaller<int64_t>(lanes - panel * kPanel, kPanel));
  }

  Loops loops;   ///< of which one counts panels
  int axis = 0;  ///< that one
  int64_t lanes;

 private:
  /// Even a vector that is partly empty beats one that is gathered lane by lane.
  static constexpr int kFewestLanes = 4;

  const Frame& frame_;
  const Instruction& instruction_;
};

/// The loop with the most turns, or the innermost if that has enough to hide the cost of starting it.
MANYFIT_INLINE int inner_loop_of(const Loops& loops) {
  constexpr int kEnough = 8;
  int inner = loops.rank - 1;
  for (int axis = inner - 1; axis >= 0 && loops.extents[inner] < kEnough; --axis)
    inner = loops.extents[axis] > loops.extents[inner] ? axis : inner;
  return inner;
}

}  // namespace manyfit::cpu::MANYFIT_ISA
