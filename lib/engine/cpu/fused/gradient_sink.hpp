#pragma once

#include "lib/engine/cpu/fused/kernels.hpp"
#include "lib/engine/cpu/fused/simd.hpp"

namespace manyfit::cpu::MANYFIT_ISA {

/// Takes each piece of the gradient while it is still in the first-level cache. Usually that means updating those
/// parameters at once, so the whole gradient never exists. Its twin adds the pieces up instead: for clipping, for a
/// batch of several chunks, and for an open step. Both give the same bits.
class GradientSink {
 public:
  MANYFIT_INLINE GradientSink(const Assignment& work, const Update<float>& update)
      : weights_(work.weights), first_(work.first_moment), second_(work.second_moment), update_(update) {}
  MANYFIT_INLINE explicit GradientSink(float* total) : total_(total) {}

  /// The gradient of `count` parameters from `offset` on.
  [[gnu::noinline]] void take(size_t offset, const float* gradient, size_t count) const {
    if (total_ != nullptr) {
      float* total = total_ + offset;
      for (size_t i = 0; i < count; ++i) total[i] += gradient[i];
    } else if (update_.adaptive) {
      update<true>(offset, gradient, count);
    } else {
      update<false>(offset, gradient, count);
    }
  }

  /// Asks for the cache line that `take` will need for this parameter.
  MANYFIT_INLINE void prefetch(size_t offset) const {
    if (total_ != nullptr) return __builtin_prefetch(total_ + offset, 1, 2);
    __builtin_prefetch(weights_ + offset, 1, 2);
    __builtin_prefetch(first_ + offset, 1, 2);
    __builtin_prefetch(second_ + offset, 1, 2);
  }

 private:
  template <class T>
  struct State {
    T weight, first, second;
  };

  template <bool Adaptive>
  MANYFIT_INLINE void update(size_t offset, const float* gradient, size_t count) const {
    float* weights = weights_ + offset;
    float* first = first_ + offset;
    float* second = second_ + offset;
    if (count < kLanes) {
#pragma GCC unroll 1
      for (size_t i = 0; i < count; ++i) {
        if constexpr (Adaptive) {
          update_.adam(gradient[i], weights[i], first[i], second[i]);
        } else {
          update_.sgd(gradient[i], weights[i], first[i]);
        }
      }
      return;
    }
    const Update<Vec> wide = update_.as<Vec>();
    const auto updated = [&](size_t i) __attribute__((always_inline)) {
      State<Vec> state{Vec::load(weights + i), Vec::load(first + i), Vec(0)};
      if constexpr (Adaptive) {
        state.second = Vec::load(second + i);
        wide.adam(Vec::load(gradient + i), state.weight, state.first, state.second);
      } else {
        wide.sgd(Vec::load(gradient + i), state.weight, state.first);
      }
      return state;
    };
    const auto store = [&](size_t i, State<Vec> state) __attribute__((always_inline)) {
      if constexpr (Adaptive) state.second.store(second + i);
      state.first.store(first + i);
      state.weight.store(weights + i);
    };
    // The last vector may overlap the one before it. Both start from the old values, and so agree.
    const size_t last = count - kLanes;
    const State<Vec> end = updated(last);
    for (size_t i = 0; i < last; i += kLanes) store(i, updated(i));
    store(last, end);
  }

  float* total_ = nullptr;
  float* weights_ = nullptr;
  float* first_ = nullptr;
  float* second_ = nullptr;
  Update<float> update_{};
};

}  // namespace manyfit::cpu::MANYFIT_ISA
