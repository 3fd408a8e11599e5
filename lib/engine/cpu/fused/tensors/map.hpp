// A chain of element-wise functions. Each step runs over a block of panels, so choosing it costs little, and the
// block is small, so the next step finds its results in the first-level cache.
#pragma once

#include "lib/engine/cpu/fused/tensors/nest.hpp"
#include "lib/engine/cpu/fused/tensors/tensor_kernels.hpp"

namespace manyfit::cpu::MANYFIT_ISA {

class Map {
 public:
  MANYFIT_INLINE Map(const Frame& frame, const Instruction& instruction)
      : nest_(frame, instruction),
        instruction_(instruction),
        steps_(frame.code.steps + instruction.first_step),
        scratch_(frame.scratch) {
    for (int i = 0; i < instruction.operands; ++i) operands_[i] = nest_.access(i);
    for (int i = 0; i < instruction.steps; ++i) slots_used_ = larger(slots_used_, steps_[i].result + 1);
  }

  MANYFIT_INLINE void run() {
    // A last panel that is not full goes apart, unless it can pass for one.
    const int64_t panels = nest_.loops.extents[nest_.axis];
    const int last = nest_.lanes_of(panels - 1);
    bool passes = last > kLanes;
    for (int i = 0; last < kPanel && i < instruction_.operands; ++i)
      passes &= operands_[i].is_padded || operands_[i].lane_stride == 0;
    if (const int64_t full = passes ? panels : panels - 1; full > 0) run_panels(0, full, kPanel);
    if (!passes) run_panels(panels - 1, 1, last);
  }

 private:
  /// A block of panels, as a step sees it.
  struct Slot {
    float* first;
    int64_t next;    ///< from one panel to the next
    int64_t second;  ///< from a panel's first vector to its second
  };

  [[gnu::noinline]] void run_panels(int64_t first_panel, int64_t panels, int lanes) {
    Loops loops = nest_.loops;
    loops.extents[nest_.axis] = panels;
    const int inner = inner_loop_of(loops);
    const int64_t length = loops.take(inner);
    float* room = scratch_;
    const auto new_block = [&] { return (room += kMapBlock * kPanel) - kMapBlock * kPanel; };
    for (int i = 0; i < larger(slots_used_, instruction_.operands); ++i) {
      slots_[i] = i < instruction_.operands && is_direct(i, lanes) ? Slot{nullptr, operands_[i].strides[inner], kLanes}
                                                                   : Slot{new_block(), kPanel, kLanes};
    }

    for (Position at(loops); at; ++at) {
      for (int64_t done = 0; done < length; done += kMapBlock) {
        const auto count = static_cast<int>(smaller<int64_t>(length - done, kMapBlock));
        float* places[program::kMaxOperands];
        for (int i = 0; i < instruction_.operands; ++i) {
          const Access& own = operands_[i];
          places[i] = own.at(at) + first_panel * own.strides[nest_.axis] + done * own.strides[inner];
          if (is_direct(i, lanes)) {
            slots_[i].first = places[i];
          } else if (i >= instruction_.results) {
            fetch(own, places[i], own.strides[inner], count, lanes, slots_[i]);
          }
        }
        for (int i = 0; i < instruction_.steps; ++i)
          (lanes > kLanes ? take_step<2> : take_step<1>)(steps_[i], slots_, count);
        for (int i = 0; i < instruction_.results; ++i) {
          if (!is_direct(i, lanes)) put(operands_[i], places[i], operands_[i].strides[inner], count, lanes, slots_[i]);
        }
      }
    }
  }

  MANYFIT_INLINE bool is_direct(int index, int lanes) const {
    return operands_[index].is_padded || (operands_[index].lane_stride == 1 && lanes % kLanes == 0);
  }

  MANYFIT_INLINE static void fetch(const Access& operand, float* from, int64_t stride, int count, int lanes, Slot& to) {
    to.next = stride == 0 ? 0 : kPanel;
    to.second = operand.lane_stride == 0 ? 0 : kLanes;
    count = stride == 0 ? 1 : count;
    if (operand.lane_stride == 0) {
      for (int i = 0; i < count; ++i) Vec(from[i * stride]).store(to.first + i * kPanel);
      return;
    }
    for (int i = 0; i < count; ++i, from += stride) {
      operand.load(from, lanes).store(to.first + i * kPanel);
      if (lanes > kLanes) operand.load(operand.second(from), lanes - kLanes).store(to.first + i * kPanel + kLanes);
    }
  }

  MANYFIT_INLINE static void put(const Access& result, float* to, int64_t stride, int count, int lanes,
                                 const Slot& from) {
    for (int i = 0; i < count; ++i, to += stride) {
      result.store(Vec::load(from.first + i * kPanel), to, lanes);
      if (lanes > kLanes) result.store(Vec::load(from.first + i * kPanel + kLanes), result.second(to), lanes - kLanes);
    }
  }

  template <int Vectors>
  [[gnu::noinline]] static void take_step(program::Step step, const Slot* slots, int count) {
    with_function(
        step.function, [&](auto formula) __attribute__((always_inline)) {
          Slot y = slots[step.result];
          Slot a = slots[step.operands[0]];
          Slot b = slots[step.operands[1]];
          Slot c = slots[step.operands[2]];
          for (int i = 0; i < count; ++i, y.first += y.next, a.first += a.next, b.first += b.next, c.first += c.next) {
            Vec values[Vectors];
            unrolled<Vectors>([&](auto v) __attribute__((always_inline)) {
              const auto load = [&](const Slot& from) { return Vec::load(from.first + v * from.second); };
              values[v] = functions::value_of(formula, load(a), load(b), load(c));
            });
            unrolled<Vectors>([&](auto v) { values[v].store(y.first + v * kLanes); });
          }
        });
  }

  Nest nest_;
  const Instruction& instruction_;
  const program::Step* steps_;
  float* scratch_;
  int slots_used_ = 0;
  Access operands_[program::kMaxOperands];
  Slot slots_[program::kMaxOperands + program::kMaxTemporaries];
};

}  // namespace manyfit::cpu::MANYFIT_ISA
