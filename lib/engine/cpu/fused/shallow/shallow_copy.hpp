#pragma once

#include "lib/engine/cpu/fused/kernels.hpp"
#include "lib/engine/cpu/fused/panels.hpp"

namespace manyfit::cpu::MANYFIT_ISA {

/// The vectors of a member with one hidden layer, copied so that its units lie in the lanes, and put back at the end.
///
/// Every kLanes units have a group of vectors: their weights from each input, their biases, and their weights onward to
/// each output. One more vector holds the outputs' biases. Lanes that are left over start at zero, and stay there.
class ShallowCopy {
 public:
  MANYFIT_INLINE static size_t groups(const Assignment& work) { return ceil_div(work.layers[0].outputs, kLanes); }
  MANYFIT_INLINE static size_t group_size(const Assignment& work) {
    return work.layers[0].inputs + 1 + work.layers[1].outputs;
  }
  /// Of one of the member's vectors, in floats.
  MANYFIT_INLINE static size_t size(const Assignment& work) { return (groups(work) * group_size(work) + 1) * kLanes; }
  /// The weights, two moments, and room for a whole gradient.
  static constexpr size_t kVectors = 4;

  MANYFIT_INLINE ShallowCopy(const Assignment& original, float* room) : original_(original), work_(original) {
    work_.parameters = size(original);
    __builtin_memset(room, 0, kVectors * work_.parameters * sizeof(float));
    work_.weights = room;
    work_.first_moment = work_.weights + work_.parameters;
    work_.second_moment = work_.first_moment + work_.parameters;
    work_.gradient = work_.second_moment + work_.parameters;
    pair_up([](float own, float& copy) { copy = own; });
  }
  ShallowCopy(ShallowCopy&&) = delete;
  MANYFIT_INLINE ~ShallowCopy() {
    pair_up([](float& own, float copy) { own = copy; });
  }

  /// The assignment, with the copy in place of the member's vectors.
  MANYFIT_INLINE const Assignment& work() const { return work_; }

 private:
  /// Calls `use(own, copy)` for each weight and moment.
  MANYFIT_INLINE void pair_up(auto use) const {
    const auto pair = [&](size_t own, size_t copy) {
      use(original_.weights[own], work_.weights[copy]);
      use(original_.first_moment[own], work_.first_moment[copy]);
      use(original_.second_moment[own], work_.second_moment[copy]);
    };
    const LayerKernel& hidden = work_.layers[0];
    const LayerKernel& last = work_.layers[1];
    const size_t inputs = hidden.inputs;
    const size_t units = hidden.outputs;
    const size_t outputs = last.outputs;
    for (size_t unit = 0; unit < units; ++unit) {
      const size_t first = unit / kLanes * group_size(work_) * kLanes + unit % kLanes;
      for (size_t i = 0; i < inputs; ++i) pair(hidden.weight + unit * inputs + i, first + i * kLanes);
      pair(hidden.bias + unit, first + inputs * kLanes);
      for (size_t k = 0; k < outputs; ++k) pair(last.weight + k * units + unit, first + (inputs + 1 + k) * kLanes);
    }
    for (size_t k = 0; k < outputs; ++k) pair(last.bias + k, work_.parameters - kLanes + k);
  }

  const Assignment& original_;
  Assignment work_;
};

}  // namespace manyfit::cpu::MANYFIT_ISA
