#pragma once

#include "lib/engine/cpu/fused/panels.hpp"
#include "lib/math/loss.hpp"

namespace manyfit::cpu::MANYFIT_ISA {

/// Returns the sum of the rows' losses, and replaces the outputs with `scale` times its gradient, which is zero in the
/// lanes past the last row.
[[gnu::noinline]] inline double take_loss(const Objective& objective, const Panels& outputs, int width,
                                          const Panels& targets, int rows, float scale) {
  Vec sum(0);
  with_loss(objective, width, [&](auto formula) {
    for (int lane = 0; lane < rows; lane += kLanes) {
      const Mask real = first_lanes(rows - lane);
      const Vec loss = formula(outputs.rows(lane), targets.rows(lane), select(real, Vec(scale), Vec(0)));
      sum = sum + select(real, loss, Vec(0));
    }
  });
  return sum_of_lanes(sum);
}

}  // namespace manyfit::cpu::MANYFIT_ISA
