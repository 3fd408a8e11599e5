#include "ensemble/training/temperature.hpp"

#include <cmath>
#include <numbers>

#include "ensemble/training/held_out.hpp"

namespace manyfit {
namespace {

/// With the labels softened as Platt 1999 does, so that rows without a mistake do not drive the temperature to zero.
/// Class weights count, or the temperature would try to undo them.
double held_out_loss(const Job& job, const Model& model, size_t most_rows) {
  const Verdicts verdicts = judge_held_out(job, model, most_rows).verdicts;
  const Forecasts forecasts = forecasts_of(model, verdicts.mixture);
  const double doubt = 1 / static_cast<double>(verdicts.truth.rows + 2);
  const double of_other = doubt / static_cast<double>(forecasts.head().classes - 1);
  double loss = 0;
  for (size_t target = 0; target < verdicts.truth.targets; ++target) {
    verdicts.truth.for_each(target, [&](size_t row, double label, double weight) {
      weight *= model.features.target(target).class_weight(label);
      for (double other = 0; const double probability : forecasts.probabilities(row, target)) {
        loss -= weight * (other++ == label ? 1 - doubt : of_other) * std::log(std::fmax(probability, 1e-37));
      }
    });
  }
  return loss;
}

}  // namespace

void fit_temperature(const Job& job, Model& model, size_t most_rows) {
  constexpr double kFarthest = 8;
  constexpr int kSteps = 10;
  const auto loss_at = [&](double logarithm) {
    model.temperature = std::exp(logarithm);
    return held_out_loss(job, model, most_rows);
  };

  // A golden-section search: `best` lies between the two ends, nearer to the first.
  constexpr double kNear = 2 - std::numbers::phi;
  double near = -std::log(kFarthest);
  double far = -near;
  double best = std::lerp(near, far, kNear);
  double least = loss_at(best);
  for (int step = 0; step < kSteps; ++step) {
    const double other = std::lerp(best, far, kNear);
    if (const double loss = loss_at(other); loss < least) {
      near = std::exchange(best, other);
      least = loss;
    } else {
      far = std::exchange(near, other);
    }
  }
  model.temperature = std::exp(best);
}

}  // namespace manyfit
