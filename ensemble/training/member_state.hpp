// All that training knows of a member, as plain numbers: for a checkpoint, or for another rank.
#pragma once

#include <array>
#include <functional>
#include <span>

#include "ensemble/training/roster.hpp"

namespace manyfit {

/// The columns of a member's record, in the order that checkpoints keep. A figure that it lacks is NaN.
enum class Figure : uint8_t {
  planned_epochs,
  status,
  ended,
  epochs,
  step,
  epoch_loss_sum,
  epoch_loss_weight,
  best_epoch,
  train_loss,
  valid_loss,
  valid_rows,
  curve_points,
  has_weights,
  parked_vectors,
  has_stand_ins,
  first_half_epoch,
  first_half_loss,
  second_half_epoch,
  second_half_loss,
  refit_of  ///< the original's position from 1, or 0
};
constexpr size_t kFigures = static_cast<size_t>(Figure::refit_of) + 1;
/// The later ones are 0 there.
constexpr size_t kFiguresOfVersion1 = static_cast<size_t>(Figure::has_stand_ins);

struct Figures {
  std::array<double, kFigures> values;

  double& operator[](Figure figure) { return values[static_cast<size_t>(figure)]; }
  double operator[](Figure figure) const { return values[static_cast<size_t>(figure)]; }
};

Figures figures_of(Roster& roster, size_t member);

/// Takes over the figures, and makes room for the vectors that they announce. Refuses impossible ones.
void restore(Roster& roster, size_t member, const Figures& figures);

/// Its learning curve, its kept weights and stand-ins, if any, then the vectors that are parked.
void for_each_vector(Roster& roster, size_t member, const std::function<void(std::span<float>)>& use);

}  // namespace manyfit
