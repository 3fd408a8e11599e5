#pragma once

#include "lib/engine/cpu/fused/kernels.hpp"
#include "lib/engine/cpu/fused/simd/simd.hpp"

namespace manyfit::cpu::MANYFIT_ISA {

/// Takes each piece of the gradient while it is still in the first-level cache. Usually that means updating those
/// parameters at once, so the whole gradient never exists. Its twin adds the pieces up instead: for clipping, for a
/// batch of several chunks, and for an open step. Both give the same bits.
class GradientSink {
 public:
  MANYFIT_INLINE GradientSink(const Assignment& work, const Update<float>& update)
      : weights_(work.weights), first_(work.first_moment), second_(work.second_moment), update_(update) {}
  /// Null stands for a gradient that nobody wants.
  MANYFIT_INLINE explicit GradientSink(float* total) : total_(total) {}
  MANYFIT_INLINE explicit GradientSink(const Outlet* outlets) : outlets_(outlets) {}

  MANYFIT_INLINE bool is_wanted() const { return weights_ != nullptr || total_ != nullptr || outlets_ != nullptr; }

  /// The gradient of `count` parameters from `offset` on.
  [[gnu::noinline]] void take(size_t offset, const float* gradient, size_t count) const {
    if (!is_wanted()) return;
    if (outlets_ != nullptr) return let_out(offset, gradient, count);
    if (total_ != nullptr) {
      float* total = total_ + offset;
      for (size_t i = 0; i < count; ++i) total[i] += gradient[i];
    } else if (update_.rule == UpdateRule::adam && update_.gradient_scale == 1 && update_.retained == 1) {
      update<UpdateRule::adam, false>(offset, gradient, count);
    } else {
      with_rule(
          update_.rule, [&](auto rule)
                            __attribute__((always_inline)) { update<rule.kValue>(offset, gradient, count); });
    }
  }

  /// Asks for the cache line that `take` will need for this parameter.
  MANYFIT_INLINE void prefetch(size_t offset) const {
    if (total_ != nullptr) return __builtin_prefetch(total_ + offset, 1, 2);
    if (weights_ == nullptr) return;
    __builtin_prefetch(weights_ + offset, 1, 2);
    __builtin_prefetch(first_ + offset, 1, 2);
    __builtin_prefetch(second_ + offset, 1, 2);
  }

 private:
  [[gnu::noinline]] void let_out(size_t offset, const float* gradient, size_t count) const {
    size_t begin = 0;
    for (const Outlet* outlet = outlets_; begin < offset + count; begin = outlet++->end) {
      const size_t first = larger(begin, offset);
      const size_t end = smaller(outlet->end, offset + count);
      if (first < end && outlet->values != nullptr)
        __builtin_memcpy(outlet->values + (first - begin), gradient + (first - offset), (end - first) * sizeof(float));
    }
  }

  struct State {
    Vec weight, first, second;
  };

  /// Without `kScales`, the compiler knows two factors to be 1, which spares a tenth of Adam's arithmetic.
  template <UpdateRule kRule, bool kScales = true>
  MANYFIT_INLINE void update(size_t offset, const float* gradient, size_t count) const {
    float* weights = weights_ + offset;
    float* first = first_ + offset;
    float* second = second_ + offset;
    Update<Vec> wide = update_.as<Vec>();
    if constexpr (!kScales) wide.gradient_scale = wide.retained = Vec(1);
    const auto updated = [&](size_t i, auto load) __attribute__((always_inline)) {
      State state{load(weights + i), load(first + i), Vec(0)};
      if constexpr (kRule != UpdateRule::sgd) state.second = load(second + i);
      wide.apply<kRule>(load(gradient + i), state.weight, state.first, state.second);
      return state;
    };
    const auto put = [&](size_t i, State state, auto store) __attribute__((always_inline)) {
      if constexpr (kRule != UpdateRule::sgd) store(state.second, second + i);
      store(state.first, first + i);
      store(state.weight, weights + i);
    };
    if (const auto few = static_cast<int>(count); count < kLanes) {
      return put(0, updated(0, [few](const float* from) { return load_first(from, few); }),
                 [few](Vec values, float* to) { store_first(values, to, few); });
    }
    const auto load = [](const float* from) { return Vec::load(from); };
    const auto store = [](Vec values, float* to) { values.store(to); };
    // The last vector may overlap the one before it. Both start from the old values, and so agree.
    const size_t last = count - kLanes;
    const State end = updated(last, load);
    for (size_t i = 0; i < last; i += kLanes) put(i, updated(i, load), store);
    put(last, end, store);
  }

  const Outlet* outlets_ = nullptr;
  float* total_ = nullptr;
  float* weights_ = nullptr;
  float* first_ = nullptr;
  float* second_ = nullptr;
  Update<float> update_{};
};

}  // namespace manyfit::cpu::MANYFIT_ISA
