// A layer that is not dense, forward and backward, on a vector of rows at a time.
#pragma once

#include "lib/engine/cpu/fused/gradient_sink.hpp"
#include "lib/engine/cpu/fused/layers/activate.hpp"

namespace manyfit::cpu::MANYFIT_ISA {

struct ByLanes {
  const LayerKernel& layer;
  const float* weights;
  int rows;
  float* scratch;

  MANYFIT_INLINE static size_t scratch_size(const LayerKernel& layer) {
    return (layer.end - layer.weight + kPanel) / kPanel * kPanel;
  }

  [[gnu::noinline]] void forward(Panels x, const Outputs& y, const Activator& activator) const {
    with_formula(layer, weights, [&](auto formula) {
      for (int lane = 0; lane < rows; lane += kLanes) {
        for (int group = 0; group < formula.groups(); ++group)
          formula.forward(group, x.rows(lane), y.values.rows(lane));
        if (y.kind == Outputs::Kind::general) activator.finish(y, 0, layer.outputs, lane, 1);
      }
    });
  }

  /// As Dense::backward.
  [[gnu::noinline]] void backward(const Outputs& x, Panels dy, bool to_inputs, const GradientSink& sink) const {
    with_formula(layer, weights, [&](auto formula) {
      find_gradient(formula, x.values, dy);
      for (int lane = 0; to_inputs && lane < rows; lane += kLanes) {
        const Strided<Vec> own = x.values.rows(lane);
        for (int group = 0; group < formula.groups(); ++group) formula.backward(group, own, dy.rows(lane), own);
        x.apply_slopes(layer.inputs, lane);
      }
    });
    sink.take(layer.weight, scratch, layer.end - layer.weight);
  }

 private:
  template <class Formula>
  MANYFIT_INLINE void find_gradient(Formula formula, Panels x, Panels dy) const {
    if constexpr (kScatters<Formula>) {
      __builtin_memset(scratch, 0, (layer.end - layer.weight) * sizeof(float));
      for (int unit = 0; unit < formula.units(); ++unit) {
        for (int lane = 0; lane < rows; lane += kLanes)
          formula.scatter_gradient(unit, x.rows(lane), dy.rows(lane), scratch);
      }
    } else if constexpr (Formula::kTerms > 0) {
      for (int unit = 0; unit < formula.units(); ++unit) {
        Vec sums[Formula::kTerms];
        unrolled<Formula::kTerms>([&](auto term) { sums[term] = Vec(0); });
        for (int lane = 0; lane < rows; lane += kLanes) formula.add_gradient(unit, x.rows(lane), dy.rows(lane), sums);
        unrolled<Formula::kTerms>(
            [&](auto term) { scratch[term * formula.units() + unit] = sum_of_lanes(sums[term]); });
      }
    }
  }
};

}  // namespace manyfit::cpu::MANYFIT_ISA
