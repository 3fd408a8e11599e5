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
  double momentum = 0.9;  ///< of SGD and RMSprop
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double clip = 0;  ///< the largest norm of the member's whole gradient; 0 for no limit
  Schedule schedule{};
  double average = 0;  ///< how much of the weights' moving average each step keeps
};

/// What some of a member's parameters have in place of its own settings. One below zero stays the member's.
struct GroupSettings {
  double lr = -1;
  double weight_decay = -1;

  MANYFIT_INLINE Optimizer applied_to(Optimizer optimizer) const {
    if (lr >= 0) optimizer.lr = lr;
    if (weight_decay >= 0) optimizer.weight_decay = weight_decay;
    return optimizer;
  }
};

/// The formula of an Update. AdamW has Adam's.
enum class UpdateRule : uint8_t { sgd, adam, rmsprop, nadam };

/// One step of one member: what is the same for all its parameters, and the formula for each of them.
template <class T>
struct Update {
  UpdateRule rule;
  T gradient_scale;  ///< from clipping
  T penalty;         ///< weight decay that joins the gradient
  T retained;        ///< 1 less the weight decay that bypasses the moments
  T first_kept, first_added, second_kept, second_added;
  T rate, epsilon;
  T direct_rate;  ///< Nadam's, of the gradient itself

  /// Adam is by Kingma and Ba 2015, AdamW by Loshchilov and Hutter 2019, RMSprop by Tieleman and Hinton 2012, and Nadam
  /// by Dozat 2016. The bias corrections are folded into the rates and epsilon. SGD leaves `second` alone.
  template <UpdateRule kRule>
  MANYFIT_INLINE void apply(T gradient, T& weight, T& first, T& second) const {
    const T g = mul_add(penalty, weight, gradient_scale * gradient);
    if constexpr (kRule != UpdateRule::sgd) second = mul_add(second_kept, second, second_added * g * g);
    if constexpr (kRule == UpdateRule::sgd || kRule == UpdateRule::rmsprop) {
      first = mul_add(first_kept, first, kRule == UpdateRule::sgd ? g : g / (sqrt(second) + epsilon));
      weight = mul_add(-rate, first, weight);
    } else {
      first = mul_add(first_kept, first, first_added * g);
      if constexpr (kRule == UpdateRule::adam)
        weight = mul_add(-rate, first / (sqrt(second) + epsilon), retained * weight);
      if constexpr (kRule == UpdateRule::nadam)
        weight = weight - mul_add(rate, first, direct_rate * g) / (sqrt(second) + epsilon);
    }
  }

  /// The same step in another number type, such as a SIMD vector.
  template <class U>
  MANYFIT_INLINE Update<U> as() const {
    return {rule,           U(gradient_scale), U(penalty), U(retained), U(first_kept), U(first_added),
            U(second_kept), U(second_added),   U(rate),    U(epsilon),  U(direct_rate)};
  }
};

template <UpdateRule kRule>
struct RuleTag {
  static constexpr UpdateRule kValue = kRule;
};

/// Calls `use` with the rule as a constant, so that the choice is made once for a whole loop.
template <class Use>
MANYFIT_INLINE void with_rule(UpdateRule rule, Use&& use) {
  if (rule == UpdateRule::adam) return use(RuleTag<UpdateRule::adam>{});
  if (rule == UpdateRule::sgd) return use(RuleTag<UpdateRule::sgd>{});
  rule == UpdateRule::rmsprop ? use(RuleTag<UpdateRule::rmsprop>{}) : use(RuleTag<UpdateRule::nadam>{});
}

/// The moving average after the member's `step`, counted from 0. It begins as the weights after the first.
template <class T>
struct Averaging {
  T added;

  MANYFIT_INLINE Averaging(const Optimizer& optimizer, int64_t step)
      : added(step == 0 ? 1 : static_cast<T>(1 - optimizer.average)) {}
  MANYFIT_INLINE T operator()(T average, T weight) const {
    return added == 1 ? weight : mul_add(added, weight - average, average);
  }
};

/// What clipping multiplies a gradient of this squared norm by.
MANYFIT_INLINE double clipping_scale(const Optimizer& optimizer, double squared_norm) {
  return optimizer.clip > 0 ? at_most(optimizer.clip / (sqrt(squared_norm) + 1e-6), 1.0) : 1;
}

/// 1 - beta^count. The power is spared once it is below the last bit, which e^-38 is.
MANYFIT_INLINE double bias_correction(double beta, double count) {
  return count * (1 - beta) > 38 ? 1 : 1 - std::pow(beta, count);
}

/// Nadam's momentum rises with the steps, as PyTorch's does by default.
MANYFIT_INLINE double nadam_momentum(double beta1, double count) {
  return beta1 * (1 - 0.5 * std::pow(0.96, 0.004 * count));
}

/// Its product over the steps so far. Each is about a half, so after 64 nothing is left.
MANYFIT_INLINE double nadam_product(double beta1, int64_t steps) {
  double product = steps > 64 ? 0 : 1;
  for (int64_t step = 1; product > 0 && step <= steps; ++step)
    product *= nadam_momentum(beta1, static_cast<double>(step));
  return product;
}

/// The update at `step`, counted from 0. The gradient's squared norm matters only to an optimizer that clips.
MANYFIT_INLINE Update<double> update_at(const Optimizer& optimizer, int64_t step, double squared_norm = 0) {
  const double lr = optimizer.lr * optimizer.schedule.factor(step);
  const bool decoupled = optimizer.kind == OptimizerKind::adamw;
  Update<double> update{};
  update.rule = optimizer.kind == OptimizerKind::sgd       ? UpdateRule::sgd
                : optimizer.kind == OptimizerKind::rmsprop ? UpdateRule::rmsprop
                : optimizer.kind == OptimizerKind::nadam   ? UpdateRule::nadam
                                                           : UpdateRule::adam;
  update.gradient_scale = clipping_scale(optimizer, squared_norm);
  update.penalty = decoupled ? 0 : optimizer.weight_decay;
  update.retained = decoupled ? 1 - lr * optimizer.weight_decay : 1;
  update.first_kept = optimizer.momentum;
  update.second_kept = optimizer.beta2;
  update.second_added = 1 - optimizer.beta2;
  update.rate = lr;
  update.epsilon = optimizer.epsilon;
  if (update.rule == UpdateRule::sgd || update.rule == UpdateRule::rmsprop) return update;

  const auto count = static_cast<double>(step + 1);
  const double second_correction = sqrt(bias_correction(optimizer.beta2, count));
  update.first_kept = optimizer.beta1;
  update.first_added = 1 - optimizer.beta1;
  update.epsilon *= second_correction;
  if (update.rule == UpdateRule::adam) {
    update.rate = lr * second_correction / bias_correction(optimizer.beta1, count);
    return update;
  }
  const double product = nadam_product(optimizer.beta1, step + 1);
  const double next = nadam_momentum(optimizer.beta1, count + 1);
  update.rate = lr * second_correction * next / (1 - product * next);
  update.direct_rate = lr * second_correction * (1 - nadam_momentum(optimizer.beta1, count)) / (1 - product);
  return update;
}

}  // namespace manyfit
