// A chain of element-wise functions. Each step runs over a block of panels, so choosing it costs little, and the
// block is small, so the next step finds its results in the first-level cache.
#pragma once

#include "lib/engine/cpu/fused/tensors/nest.hpp"
#include "lib/engine/cpu/fused/tensors/tensor_kernels.hpp"

namespace manyfit::cpu::MANYFIT_ISA {

MANYFIT_INLINE Vec value_of_step(auto formula, Vec a, Vec b, Vec c) { return functions::value_of(formula, a, b, c); }

/// It is far quicker than the layer kernels' tanh, whose bits are pinned.
MANYFIT_INLINE Vec value_of_step(functions::Tanh /*formula*/, Vec x, Vec /*b*/, Vec /*c*/) {
  return approximations::tanh(x);
}

class Map {
 public:
  MANYFIT_INLINE Map(const Frame& frame, const Instruction& instruction)
      : nest_(frame, instruction),
        instruction_(instruction),
        steps_(frame.code.steps + instruction.first_step),
        scratch_(frame.scratch) {
    for (int i = 0; i < instruction.operands; ++i) nest_.locate(i, operands_[i]);
    for (int i = 0; i < instruction.steps; ++i) slots_used_ = larger(slots_used_, steps_[i].result + 1);
  }

  MANYFIT_INLINE void run() {
    // A last panel that is not full goes apart, unless it can pass for one.
    const int64_t panels = nest_.loops.extents[nest_.axis];
    const int last = nest_.lanes_of(panels - 1);
    bool passes = last > kLanes;
    for (int i = 0; last < kPanel && i < instruction_.operands; ++i)
      passes &= operands_[i].is_padded || operands_[i].lane_stride == 0;
    if (const int64_t full = passes ? panels : panels - 1; full > 0) run_panels(full, kPanel);
    if (passes) return;
    for (int i = 0; i < instruction_.operands; ++i)
      operands_[i].first += (panels - 1) * operands_[i].strides[nest_.axis];
    run_panels(1, last);
  }

 private:
  /// A block of panels, as a step sees it.
  struct Slot {
    float* first;
    int64_t next;        ///< from one panel to the next
    bool is_one_number;  ///< for all the lanes of a panel
  };

  /// Some of the operands or loops, with a bit for each.
  struct Chosen {
    uint64_t bits = 0;

    MANYFIT_INLINE void add(int index) { bits |= uint64_t{1} << index; }
    MANYFIT_INLINE void for_each(auto use) const {
      for (uint64_t left = bits; left != 0; left &= left - 1) use(__builtin_ctzll(left));
    }
  };

  [[gnu::noinline]] void run_panels(int64_t panels, int lanes) {
    Loops& loops = nest_.loops;
    loops.extents[nest_.axis] = panels;
    const int inner = inner_loop_of(loops);
    const int64_t length = loops.take(inner);
    Chosen outer;
    for (int axis = 0; axis < loops.rank; ++axis) {
      if (loops.extents[axis] > 1) outer.add(axis);
    }

    Chosen direct;
    Chosen fetched;
    Chosen stored;
    float* room = scratch_;
    const auto new_block = [&] { return Slot{(room += kMapBlock * kPanel) - kMapBlock * kPanel, kPanel, false}; };
    for (int i = 0; i < instruction_.operands; ++i) {
      const Access& own = operands_[i];
      const bool is_one_number = own.lane_stride == 0 && i >= instruction_.results;
      if (own.is_padded || is_one_number || (own.lane_stride == 1 && lanes % kLanes == 0)) {
        slots_[i] = {nullptr, own.strides[inner], is_one_number};
        direct.add(i);
        continue;
      }
      slots_[i] = new_block();
      bool moves = length > kMapBlock && own.strides[inner] != 0;
      outer.for_each([&](int axis) { moves |= own.strides[axis] != 0; });
      if (i < instruction_.results) {
        stored.add(i);
      } else if (moves) {
        fetched.add(i);
      } else {  // it is the same for every block, as a bias is
        fetch(own, own.first, own.strides[inner], static_cast<int>(length), lanes, slots_[i]);
      }
    }
    for (int i = instruction_.operands; i < slots_used_; ++i) slots_[i] = new_block();

    const auto step_by = lanes > kLanes ? take_step<2> : take_step<1>;
    for (Position at(loops); at; ++at) {
      for (int64_t done = 0; done < length; done += kMapBlock) {
        const auto count = static_cast<int>(smaller<int64_t>(length - done, kMapBlock));
        const auto place_of = [&](int i) __attribute__((always_inline)) {
          float* place = operands_[i].first + done * operands_[i].strides[inner];
          outer.for_each([&](int axis) { place += at[axis] * operands_[i].strides[axis]; });
          return place;
        };
        direct.for_each([&](int i) { slots_[i].first = place_of(i); });
        fetched.for_each(
            [&](int i) { fetch(operands_[i], place_of(i), operands_[i].strides[inner], count, lanes, slots_[i]); });
        for (int i = 0; i < instruction_.steps; ++i) step_by(steps_[i], slots_, count);
        stored.for_each(
            [&](int i) { put(operands_[i], place_of(i), operands_[i].strides[inner], count, lanes, slots_[i]); });
      }
    }
    loops.extents[inner] = length;
  }

  [[gnu::noinline]] static void fetch(const Access& of, float* from, int64_t stride, int count, int lanes, Slot& slot) {
    const Access operand = Access::flat(of.lane_stride);
    float* to = slot.first;
    slot.next = stride == 0 ? 0 : kPanel;
    count = stride == 0 ? 1 : count;
    for (int i = 0; i < count; ++i, from += stride, to += kPanel) {
      operand.load(from, lanes).store(to);
      if (lanes > kLanes) operand.load(operand.second(from), lanes - kLanes).store(to + kLanes);
    }
  }

  [[gnu::noinline]] static void put(const Access& of, float* to, int64_t stride, int count, int lanes,
                                    const Slot& slot) {
    const Access result = Access::flat(of.lane_stride);
    const float* from = slot.first;
    for (int i = 0; i < count; ++i, from += kPanel, to += stride) {
      result.store(Vec::load(from), to, lanes);
      if (lanes > kLanes) result.store(Vec::load(from + kLanes), result.second(to), lanes - kLanes);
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
            Vec values[3][Vectors];
            unrolled<3>([&](auto operand) __attribute__((always_inline)) {
              const Slot& from = operand == 0 ? a : operand == 1 ? b : c;
              if (from.is_one_number) {
                unrolled<Vectors>([&](auto v) { values[operand][v] = Vec(*from.first); });
              } else {
                unrolled<Vectors>([&](auto v) { values[operand][v] = Vec::load(from.first + v * kLanes); });
              }
            });
            unrolled<Vectors>([&](auto v) __attribute__((always_inline)) {
              value_of_step(formula, values[0][v], values[1][v], values[2][v]).store(y.first + v * kLanes);
            });
          }
        });
  }

  Nest nest_;
  const Instruction& instruction_;
  const program::Step* steps_;
  float* scratch_;
  int slots_used_ = 0;
  Access operands_[program::kMapInLanes.operands];
  Slot slots_[program::kMapInLanes.operands + program::kMapInLanes.temporaries];
};

}  // namespace manyfit::cpu::MANYFIT_ISA
