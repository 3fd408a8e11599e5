// The home of a loss: its name, all that follows from it, and its formula for one row of a batch, or for as many rows
// as a SIMD type has lanes. On tensors, the formula's value is the loss's definition in a graph.
#pragma once

#include <cstdint>

#include "lib/core/names.hpp"
#include "lib/math/scalar.hpp"

namespace manyfit {

enum class Loss : uint8_t {
  mse,
  mae,
  huber,
  gaussian,
  quantile,
  poisson,
  gamma,
  tweedie,
  cross_entropy,
  binary_cross_entropy
};
inline Names names_of(Loss /*tag*/) {
  return kNames<"mse", "mae", "huber", "gaussian", "quantile", "poisson", "gamma", "tweedie", "cross-entropy",
                "binary-cross-entropy">;
}

/// What a network's outputs stand for.
enum class Link : uint8_t {
  identity,   ///< each target
  log,        ///< its logarithm, so targets are scaled without a shift, and may have an offset
  variance,   ///< each target's mean, and then its variance before a softplus
  quantiles,  ///< one for each level and target
  softmax,    ///< the logits of one target's classes
  logistic    ///< for each target, the log odds of the second of its two classes
};

/// The constant that a loss is least for, which is its baseline. Only a plain `mean` makes predictions add up to their
/// targets, so only those members are balanced. `median` and `huber` bound a row's pull, so outliers must not set the
/// targets' scale or the noise.
enum class Aim : uint8_t { mean, precision_weighted_mean, huber, median };

/// The values that a regression's targets may have.
enum class Support : uint8_t { all, from_zero, above_zero };

struct LossTraits {
  Link link;
  Aim aim;
  const char* metric;  ///< the one that it trains for
  Support support = Support::all;
};

MANYFIT_INLINE constexpr LossTraits traits_of(Loss loss) {
  switch (loss) {
    case Loss::mse: break;
    case Loss::mae: return {Link::identity, Aim::median, "mae"};
    case Loss::huber: return {Link::identity, Aim::huber, "mae"};
    case Loss::gaussian: return {Link::variance, Aim::precision_weighted_mean, "nll"};
    case Loss::quantile: return {Link::quantiles, Aim::median, "pinball"};
    case Loss::poisson:
    case Loss::tweedie: return {Link::log, Aim::mean, "deviance", Support::from_zero};
    case Loss::gamma: return {Link::log, Aim::mean, "deviance", Support::above_zero};
    case Loss::cross_entropy: return {Link::softmax, Aim::mean, "log_loss"};
    case Loss::binary_cross_entropy: return {Link::logistic, Aim::mean, "log_loss"};
  }
  return {Link::identity, Aim::mean, "rmse"};
}

constexpr bool classifies(Loss loss) { return traits_of(loss).link >= Link::softmax; }
constexpr bool is_robust(Loss loss) { return traits_of(loss).aim >= Aim::huber; }
constexpr bool has_log_link(Loss loss) { return traits_of(loss).link == Link::log; }

/// A loss, its constants, and what it finds in a row of the dataset's y: the targets, then a weight for each of them if
/// `weighted`, then an offset if there is one. A weight of zero masks a target.
struct Objective {
  static constexpr int kMaxQuantiles = 21;

  Loss loss = Loss::mse;
  bool weighted = false;
  bool offset = false;  ///< added to the outputs of a loss with a log link
  float label_smoothing = 0;
  float huber_delta = 1;
  float tweedie_power = 1.5;
  int quantiles = 0;
  float levels[kMaxQuantiles]{};  ///< of the quantiles, rising

  MANYFIT_INLINE Link link() const { return traits_of(loss).link; }
  /// How many outputs each target has, unless it has classes. A network's outputs are [parts, targets].
  MANYFIT_INLINE int parts() const { return link() == Link::variance ? 2 : link() == Link::quantiles ? quantiles : 1; }
  MANYFIT_INLINE int targets(int outputs) const { return link() == Link::softmax ? 1 : outputs / parts(); }
  MANYFIT_INLINE int columns_of_y(int targets) const { return targets * (weighted ? 2 : 1) + (offset ? 1 : 0); }

  /// What a row counts for in a mean over rows.
  MANYFIT_INLINE double weight_of(const float* y, int targets) const {
    if (!weighted) return 1;
    double sum = 0;
    for (int target = 0; target < targets; ++target) sum += y[targets + target];
    return sum / targets;
  }

  bool operator==(const Objective&) const = default;
};

namespace losses {

// The loss of one target. It returns the value, and replaces each of the target's outputs with `scale` times the
// derivative by that output.

struct Squared {
  template <class T>
  MANYFIT_INLINE T operator()(Strided<T> output, T y, T scale) const {
    const T error = output[0] - y;
    output[0] = error * (scale + scale);
    return error * error;
  }
};

struct Absolute {
  template <class T>
  MANYFIT_INLINE T operator()(Strided<T> output, T y, T scale) const {
    const T error = output[0] - y;
    const T sign = select(error > T(0), T(1), select(error < T(0), T(-1), T(0)));
    output[0] = sign * scale;
    return sign * error;
  }
};

/// Half the squared error up to `delta`, and linear beyond.
struct Huber {
  float delta;

  template <class T>
  MANYFIT_INLINE T operator()(Strided<T> output, T y, T scale) const {
    const T error = output[0] - y;
    const T slope = at_most(at_least(error, T(-delta)), T(delta));
    output[0] = slope * scale;
    return slope * mul_add(slope, T(-0.5), error);
  }
};

template <class T>
struct Softplus {
  T value;  ///< log(1 + exp x)
  T slope;  ///< the logistic function

  MANYFIT_INLINE explicit Softplus(T x) {
    const T small = exp(select(x > T(0), -x, x));
    // 1 + small would round away what matters of a tiny one.
    value = at_least(x, T(0)) + select(small < T(1e-4), small * mul_add(small, T(-0.5), T(1)), log(T(1) + small));
    slope = select(x > T(0), T(1), small) / (T(1) + small);
  }
};

/// The negative log density, less its constant. The outputs are the mean, and the variance before a softplus
/// (Lakshminarayanan et al. 2017), which at high rates is far steadier than an exponential.
struct Gaussian {
  /// Keeps a target without noise from driving the loss down for ever.
  static constexpr double kLeastVariance = 1e-6;

  template <class T>
  MANYFIT_INLINE T operator()(Strided<T> output, T y, T scale) const {
    const T error = output[0] - y;
    const Softplus<T> learned(output[1]);
    const T variance = learned.value + T(kLeastVariance);
    const T precision = T(1) / variance;
    const T surprise = error * error * precision;
    output[0] = error * precision * scale;
    output[1] = (T(1) - surprise) * (precision * learned.slope) * (T(0.5) * scale);
    return (log(variance) + surprise) * T(0.5);
  }
};

/// The pinball loss, averaged over the levels.
struct Quantile {
  const float* levels;
  int count;

  template <class T>
  MANYFIT_INLINE T operator()(Strided<T> output, T y, T scale) const {
    const T fraction = T(1) / T(count);
    T sum(0);
    for (int i = 0; i < count; ++i) {
      const T error = output[i] - y;
      const T slope = (select(error > T(0), T(1), T(0)) - T(levels[i])) * fraction;
      output[i] = slope * scale;
      sum = mul_add(slope, error, sum);
    }
    return sum;
  }
};

/// The deviance of a distribution whose variance is the mean to this power: 1 is Poisson's, and 2 the gamma's. The
/// output is the logarithm of the mean.
struct Deviance {
  float power;

  /// Only the value is held in: the gradient still pulls an output back from beyond.
  template <class T>
  MANYFIT_INLINE static T in_range(T log_mean) {
    return at_most(at_least(log_mean, T(-30)), T(30));
  }

  template <class T>
  MANYFIT_INLINE T operator()(Strided<T> output, T y, T scale) const {
    const T log_mean = with_slope_of(in_range(output[0]), output[0]);
    const T log_y = log(at_least(y, T(1e-30)));
    const T low(1 - power);
    const T high(2 - power);
    const T falling = y * exp(low * log_mean);
    const T rising = exp(high * log_mean);
    output[0] = (rising - falling) * (scale + scale);
    if (power == 1) return T(2) * (y * (log_y - log_mean) - y + rising);
    if (power == 2) return T(2) * (log_mean - log_y + falling - T(1));
    const T perfect = select(y > T(0), exp(high * log_y), T(0));
    return T(2) * ((perfect - falling) / low - (perfect - rising) / high);
  }
};

/// The output is the log odds that the target is 1.
struct BinaryCrossEntropy {
  float smoothing;

  template <class T>
  MANYFIT_INLINE T operator()(Strided<T> output, T y, T scale) const {
    const T x = output[0];  // NOLINT(performance-unnecessary-copy-initialization): it is overwritten below
    const T wanted = mul_add(y, T(1 - smoothing), T(smoothing / 2));
    const Softplus<T> normalizer(x);
    output[0] = (normalizer.slope - wanted) * scale;
    return normalizer.value - x * wanted;
  }
};

// The loss of a row, times its weight. It replaces the outputs in the same way.

template <class OfTarget>
struct MeanOverTargets {
  OfTarget of_target;
  int targets;
  bool weighted = false;
  bool offset = false;

  template <class T, class Y>
  MANYFIT_INLINE T operator()(Strided<T> output, Y y, T scale) const {
    const T fraction = T(1) / T(targets);
    T sum(0);
    for (int target = 0; target < targets; ++target) {
      const Strided<T> own{&output[target], output.stride * targets};
      if (offset) own[0] = own[0] + T(y[weighted ? 2 * targets : targets]);
      const T weight = weighted ? fraction * T(y[targets + target]) : fraction;
      sum = mul_add(weight, of_target(own, T(y[target]), weight * scale), sum);
    }
    return sum;
  }
};

/// -log softmax(output)[class], where the one target is the class's number. `smoothing` of the label's weight is
/// spread over all classes.
struct CrossEntropy {
  int classes;
  bool weighted = false;
  float smoothing = 0;

  template <class T, class Y>
  MANYFIT_INLINE T operator()(Strided<T> output, Y y, T scale) const {
    const T label(y[0]);
    const T weight = weighted ? T(y[1]) : T(1);
    const T other(smoothing / static_cast<float>(classes));
    const T own = other + T(1 - smoothing);
    T largest = output[0];
    for (int i = 1; i < classes; ++i) largest = at_least(output[i], largest);
    T sum(0);
    T expected(0);
    for (int i = 0; i < classes; ++i) {
      const T shifted = output[i] - largest;
      expected = mul_add(select(label == T(i), own, other), shifted, expected);
      output[i] = exp(shifted);
      sum = sum + output[i];
    }
    const T factor = weight * scale;
    const T normal = factor / sum;
    for (int i = 0; i < classes; ++i)
      output[i] = mul_add(output[i], normal, -factor * select(label == T(i), own, other));
    return weight * (log(sum) - expected);
  }
};

}  // namespace losses

/// The power of the mean that the variance grows with, under a loss with a log link.
MANYFIT_INLINE float variance_power(const Objective& objective) {
  return objective.loss == Loss::poisson ? 1 : objective.loss == Loss::gamma ? 2 : objective.tweedie_power;
}

/// Calls `use` with the formula of one target's loss, unless its classes share the outputs.
template <class Use>
MANYFIT_INLINE void with_target_loss(const Objective& objective, Use&& use) {
  switch (objective.loss) {
    case Loss::mse: return use(losses::Squared{});
    case Loss::mae: return use(losses::Absolute{});
    case Loss::huber: return use(losses::Huber{objective.huber_delta});
    case Loss::gaussian: return use(losses::Gaussian{});
    case Loss::quantile: return use(losses::Quantile{objective.levels, objective.quantiles});
    case Loss::poisson:
    case Loss::gamma:
    case Loss::tweedie: return use(losses::Deviance{variance_power(objective)});
    case Loss::binary_cross_entropy: return use(losses::BinaryCrossEntropy{objective.label_smoothing});
    case Loss::cross_entropy: return;
  }
}

/// Calls `use` with the formula of a row's loss, so that the choice is made once for a whole loop.
template <class Use>
MANYFIT_INLINE void with_loss(const Objective& objective, int outputs, Use&& use) {
  if (objective.link() == Link::softmax)
    return use(losses::CrossEntropy{outputs, objective.weighted, objective.label_smoothing});
  with_target_loss(
      objective, [&](auto of_target) __attribute__((always_inline)) {
        use(losses::MeanOverTargets<decltype(of_target)>{of_target, objective.targets(outputs), objective.weighted,
                                                         objective.offset});
      });
}

}  // namespace manyfit
