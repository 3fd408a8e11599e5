#pragma once

#include <cstdint>

#include "lib/math/choices.hpp"
#include "lib/math/scalar.hpp"

namespace manyfit {

/// How the learning rate changes over a member's steps.
struct Schedule {
  ScheduleKind kind = ScheduleKind::constant;
  int64_t total_steps = 1;
  int64_t warmup_steps = 0;
  int64_t decay_steps = 1;  ///< `step` multiplies the rate by decay_factor this often
  double decay_factor = 0.1;
  int64_t first_step = 0;  ///< of the member's, at which it begins

  /// What the rate is multiplied by at the member's `step`, counted from 0.
  MANYFIT_INLINE double factor(int64_t step) const {
    step -= first_step;
    if (kind == ScheduleKind::one_cycle) return one_cycle(static_cast<double>(step));
    if (step < warmup_steps) return static_cast<double>(step + 1) / static_cast<double>(warmup_steps);
    switch (kind) {
      case ScheduleKind::cosine:
        return glide(1, 0, static_cast<double>(step - warmup_steps), static_cast<double>(total_steps - warmup_steps));
      case ScheduleKind::step: {
        const int64_t decays = step / decay_steps;
        return std::pow(decay_factor, static_cast<double>(decays));
      }
      case ScheduleKind::cyclic: return cyclic((static_cast<double>(step) + 0.5) / static_cast<double>(total_steps));
      default: return 1;
    }
  }

 private:
  /// Half a cosine wave from `from` to `to`.
  MANYFIT_INLINE static double glide(double from, double to, double done, double length) {
    return done >= length ? to : to + (from - to) * (1 + cos(kPi * done / length)) / 2;
  }

  /// Four cycles from 0 to 1 and back, each twice as long as the last (coslog4 of Holzmüller et al. 2024).
  MANYFIT_INLINE static double cyclic(double done) {
    return done >= 1 ? 0 : (1 - cos(2 * kPi * std::log2(1 + 15 * done))) / 2;
  }

  /// Smith and Topin 2019, with the constants of PyTorch's OneCycleLR. The rise is the warm-up, if one is given.
  MANYFIT_INLINE double one_cycle(double step) const {
    const auto total = static_cast<double>(total_steps);
    const double peak = (warmup_steps > 0 ? static_cast<double>(warmup_steps) : 0.3 * total) - 1;
    return step <= peak ? glide(1.0 / 25, 1, step, peak) : glide(1, 1e-4 / 25, step - peak, total - 1 - peak);
  }
};

}  // namespace manyfit
