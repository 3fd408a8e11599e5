#include "ensemble/assessment/tempering.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "lib/core/parallel.hpp"
#include "lib/math/statistics.hpp"

namespace manyfit {
namespace {

constexpr double kFarthestTemperature = 8;
constexpr float kLeastProbability = 1e-37F;

/// A class's log-probability becomes gain * (itself - centre) + centre + shift, where the centre is the logarithm of
/// its mean probability. So the gain by itself leaves the classes' rates about as they are.
struct Correction {
  double gain = 1;
  std::vector<double> shifts;  ///< [targets, classes]
};

/// The loss of a correction, with its first and second derivatives. Those by two different shifts are left out.
struct Expansion {
  struct ByShift {
    double slope = 0;
    double curvature = 0;
    double with_gain = 0;
  };

  double loss = 0;
  double slope = 0;
  double curvature = 0;
  std::vector<ByShift> by_shift{};

  void add(const Expansion& other) {
    loss += other.loss;
    slope += other.slope;
    curvature += other.curvature;
    for (size_t i = 0; ByShift & own : by_shift) {
      const ByShift& more = other.by_shift[i++];
      own = {own.slope + more.slope, own.curvature + more.curvature, own.with_gain + more.with_gain};
    }
  }
};

/// A logistic regression of the held-out labels on their log-probabilities (Platt 1999), with a prior on no correction.
class Regression {
 public:
  Regression(const Model& model, const ScoredRows& held_out)
      : features_(model.features),
        forecasts_(forecasts_of(model, held_out.mixture)),
        truth_(held_out.truth),
        classes_(forecasts_.head().classes),
        centres_(forecasts_.head().means) {
    double sum = 0;
    double squares = 0;
    for (size_t target = 0; target < truth_.targets; ++target) {
      std::vector<Mean> means(classes_);
      truth_.for_each(target, [&](size_t row, double /*label*/, double /*weight*/) {
        const double weight = weight_of(row, target);
        sum += weight;
        squares += weight * weight;
        for (size_t label = 0; weight > 0 && label < classes_; ++label)
          means[label].add(forecasts_.probability(row, target, label), weight);
      });
      for (size_t label = 0; label < classes_; ++label)
        centres_[target * classes_ + label] = std::log(std::fmax(means[label].value().value_or(1), kLeastProbability));
    }
    per_weight_ = sum * reciprocal_or_zero(squares);
  }

  const std::vector<double>& centres() const { return centres_; }

  /// By Newton's method, with the gain's standard error. The gain stays within the bounds.
  std::pair<Correction, double> fit(double least_gain, double most_gain) const {
    constexpr int kMostPasses = 24;
    constexpr double kNegligible = 0.02;  // in nats over all rows, where chance alone gives 0.5
    Correction best{1, std::vector<double>(centres_.size())};
    Expansion at_best = expand(best);
    double length = 1;
    for (int pass = 1; pass < kMostPasses; ++pass) {
      Correction next = step(best, at_best, length, least_gain, most_gain);
      Expansion at_next = expand(next);
      const double progress = at_best.loss - at_next.loss;
      if (progress > 0) std::tie(best, at_best) = std::pair(std::move(next), std::move(at_next));
      if (std::abs(progress) < kNegligible) break;
      length = progress > 0 ? std::min(1.0, 2 * length) : length / 4;
    }
    return {std::move(best), 1 / std::sqrt(along_gain(at_best).curvature)};
  }

 private:
  /// Class weights count, or the correction would undo them.
  double weight_of(size_t row, size_t target) const {
    const size_t cell = row * truth_.targets + target;
    if (!std::isfinite(forecasts_.probability(row, target, 0))) return 0;
    return truth_.weights[cell] * features_.target(target).class_weight(truth_.values[cell]);
  }

  /// All shifts move at once, each as if the others stood still. With few classes that overshoots by this factor.
  double damping() const { return static_cast<double>(classes_) / static_cast<double>(classes_ - 1); }

  /// The derivatives by the gain, if the shifts follow it.
  Expansion along_gain(const Expansion& at) const {
    Expansion along{at.loss, at.slope, at.curvature};
    for (const Expansion::ByShift& own : at.by_shift) {
      along.slope -= own.with_gain * own.slope / (damping() * own.curvature);
      along.curvature -= square(own.with_gain) / (damping() * own.curvature);
    }
    along.curvature = std::max(along.curvature, at.curvature / 100);
    return along;
  }

  Correction step(Correction from, const Expansion& at, double length, double least_gain, double most_gain) const {
    const Expansion along = along_gain(at);
    const double move = std::clamp(from.gain - along.slope / along.curvature, least_gain, most_gain) - from.gain;
    from.gain += length * move;
    for (size_t i = 0; const Expansion::ByShift& own : at.by_shift)
      from.shifts[i++] -= length * (own.slope + own.with_gain * move) / (damping() * own.curvature);
    return from;
  }

  Expansion expand(const Correction& correction) const {
    // The more classes there are, the fewer rows each has, and the less its shift may follow them.
    const double precision = 2 * static_cast<double>(classes_);
    Expansion all{square(correction.gain - 1) / 2, correction.gain - 1, 1};
    for (const double shift : correction.shifts) {
      all.loss += precision * square(shift) / 2;
      all.by_shift.push_back({precision * shift, precision});
    }

    constexpr size_t kValuesInBlock = 1 << 16;
    constexpr size_t kBlocksAtOnce = 32;
    const size_t block = kValuesInBlock / centres_.size() + 1;
    for (size_t first = 0; first < truth_.rows; first += kBlocksAtOnce * block) {
      if (truth_.check_cancel) truth_.check_cancel();
      std::vector<Expansion> parts(std::min(kBlocksAtOnce, (truth_.rows - first - 1) / block + 1));
      parallel_for(parts.size(), [&](size_t i, int /*worker*/) {
        parts[i] = expand(correction, first + i * block, std::min(first + (i + 1) * block, truth_.rows));
      });
      for (const Expansion& part : parts) all.add(part);
    }
    return all;
  }

  Expansion expand(const Correction& correction, size_t first_row, size_t end_row) const {
    Expansion sums{.by_shift = std::vector<Expansion::ByShift>(centres_.size())};
    std::vector<double> inputs(classes_);
    std::vector<double> chances(classes_);
    for (size_t cell = first_row * truth_.targets; cell < end_row * truth_.targets; ++cell) {
      const size_t row = cell / truth_.targets;
      const size_t target = cell % truth_.targets;
      const double weight = per_weight_ * weight_of(row, target);
      if (weight == 0) continue;
      const size_t base = target * classes_;
      for (size_t i = 0; i < classes_; ++i) {
        const auto probability = static_cast<float>(forecasts_.probability(row, target, i));
        inputs[i] = std::log(std::max(probability, kLeastProbability)) - centres_[base + i];
        chances[i] = correction.gain * inputs[i] + centres_[base + i] + correction.shifts[base + i];
      }
      const auto label = static_cast<size_t>(truth_.values[cell]);
      const double largest = std::ranges::max(chances);
      const double of_label = chances[label] - largest;
      for (double& chance : chances) chance = std::exp(static_cast<float>(chance - largest));
      const double total = std::accumulate(chances.begin(), chances.end(), 0.0);
      const double expected = std::inner_product(chances.begin(), chances.end(), inputs.begin(), 0.0) / total;

      sums.loss += weight * (std::log(total) - of_label);
      sums.slope += weight * (expected - inputs[label]);
      sums.by_shift[base + label].slope -= weight;
      for (size_t i = 0; i < classes_; ++i) {
        const double chance = chances[i] / total;
        Expansion::ByShift& own = sums.by_shift[base + i];
        own.slope += weight * chance;
        own.curvature += weight * chance * (1 - chance);
        own.with_gain += weight * chance * (inputs[i] - expected);
        sums.curvature += weight * chance * square(inputs[i] - expected);
      }
    }
    return sums;
  }

  const Features& features_;
  Forecasts forecasts_;
  const Truth& truth_;
  size_t classes_;
  std::vector<double> centres_;
  double per_weight_;  ///< makes the weights add up to the effective number of rows, which the prior is held against
};

}  // namespace

TemperingFit fit_tempering(const ScoredRows& held_out, Model& model) {
  const Regression regression(model, held_out);
  auto [correction, error] =
      regression.fit(model.temperature / kFarthestTemperature, model.temperature * kFarthestTemperature);
  auto& [gain, shifts] = correction;
  constexpr double kSlight = 0.1;
  const auto is_slight = [](double change) { return std::abs(change) < kSlight; };
  const TemperingFit found{!is_slight(gain - 1) || !std::ranges::all_of(shifts, is_slight), gain > 1 + 2 * error};
  for (size_t i = 0; i < shifts.size(); ++i) shifts[i] += (1 - gain) * regression.centres()[i];

  const Head head(model.features);
  model.temperature /= gain;
  model.logit_shifts.resize(model.features.outputs());
  for (double& shift : model.logit_shifts) shift *= gain;
  for (size_t target = 0; target < head.targets; ++target) {
    head.shift_logits(target, std::span(shifts).subspan(target * head.classes, head.classes),
                      std::span(model.logit_shifts));
  }
  return found;
}

}  // namespace manyfit
