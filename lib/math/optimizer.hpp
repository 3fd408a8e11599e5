// Each optimizer once, as PyTorch defines it, for any number type.
#pragma once

#include <cstdint>

#include "lib/math/choices.hpp"
#include "lib/math/scalar.hpp"
#include "lib/math/schedule.hpp"

namespace manyfit {

struct Optimizer {
  OptimizerKind kind = OptimizerKind::adam;
  double lr = 1e-3;
  double weight_decay = 0;
  double momentum = 0.9;  ///< SGD's
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double clip = 0;  ///< the largest norm of the member's whole gradient; 0 for no limit
  Schedule schedule{};
};

/// One step of one member: what is the same for all its parameters, and the formula for each of them.
template <class T>
struct Update {
  bool adaptive;     ///< Adam and AdamW; SGD leaves the second moment alone
  T gradient_scale;  ///< from clipping
  T penalty;         ///< weight decay that joins the gradient
  T retained;        ///< 1 less the weight decay that bypasses the moments
  T first_kept, first_added, second_kept, second_added;
  T rate, epsilon;

  MANYFIT_INLINE void sgd(T gradient, T& weight, T& velocity) const {
    velocity = mul_add(first_kept, velocity, prepared(gradient, weight));
    weight = mul_add(-rate, velocity, weight);
  }

  /// Kingma and Ba 2015, and Loshchilov and Hutter 2019. The bias corrections are folded into rate and epsilon.
  MANYFIT_INLINE void adam(T gradient, T& weight, T& first, T& second) const {
    const T g = prepared(gradient, weight);
    first = mul_add(first_kept, first, first_added * g);
    second = mul_add(second_kept, second, second_added * g * g);
    weight = mul_add(-rate, first / (sqrt(second) + epsilon), retained * weight);
  }

  /// The same step in another number type, such as a SIMD vector.
  template <class U>
  MANYFIT_INLINE Update<U> as() const {
    return {adaptive,       U(gradient_scale), U(penalty),      U(retained), U(first_kept),
            U(first_added), U(second_kept),    U(second_added), U(rate),     U(epsilon)};
  }

 private:
  MANYFIT_INLINE T prepared(T gradient, T weight) const { return mul_add(penalty, weight, gradient_scale * gradient); }
};

/// What clipping multiplies a gradient of this squared norm by.
MANYFIT_INLINE double clipping_scale(const Optimizer& optimizer, double squared_norm) {
  return optimizer.clip > 0 ? at_most(optimizer.clip / (sqrt(squared_norm) + 1e-6), 1.0) : 1;
}

/// 1 - beta^count. The power is spared once it is below the last bit, which e^-38 is.
MANYFIT_INLINE double bias_correction(double beta, double count) {
  return count * (1 - beta) > 38 ? 1 : 1 - std::pow(beta, count);
}

/// The update at `step`, counted from 0. The gradient's squared norm matters only to an optimizer that clips.
MANYFIT_INLINE Update<double> update_at(const Optimizer& optimizer, int64_t step, double squared_norm = 0) {
  const double lr = optimizer.lr * optimizer.schedule.factor(step);
  const bool decoupled = optimizer.kind == OptimizerKind::adamw;
  Update<double> update{};
  update.adaptive = optimizer.kind != OptimizerKind::sgd;
  update.gradient_scale = clipping_scale(optimizer, squared_norm);
  update.penalty = decoupled ? 0 : optimizer.weight_decay;
  update.retained = decoupled ? 1 - lr * optimizer.weight_decay : 1;
  update.first_kept = update.adaptive ? optimizer.beta1 : optimizer.momentum;
  update.rate = lr;
  if (update.adaptive) {
    const auto count = static_cast<double>(step + 1);
    const double second_correction = sqrt(bias_correction(optimizer.beta2, count));
    update.first_added = 1 - optimizer.beta1;
    update.second_kept = optimizer.beta2;
    update.second_added = 1 - optimizer.beta2;
    update.rate = lr * second_correction / bias_correction(optimizer.beta1, count);
    update.epsilon = optimizer.epsilon * second_correction;
  }
  return update;
}

}  // namespace manyfit
