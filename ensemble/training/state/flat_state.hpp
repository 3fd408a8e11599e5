// A member's state as plain numbers: for a checkpoint, or for another rank.
#pragma once

#include <functional>
#include <span>

#include "ensemble/training/state/member_state.hpp"

namespace manyfit {

/// In the order that checkpoints keep. A loss that the member lacks is NaN.
struct FlatState {
  static constexpr size_t kColumns = 20;
  static constexpr size_t kColumnsOfVersion1 = 14;  ///< the later ones are 0 there

  double planned_epochs, status, ended, epochs, step, epoch_loss_sum, epoch_loss_weight;
  double best_epoch, train_loss, valid_loss, valid_rows, curve_points, has_weights, parked_vectors;
  double has_stand_ins, first_half_epoch, first_half_loss, second_half_epoch, second_half_loss;
  double refit_of;  ///< the original's position from 1, or 0

  using Row = std::array<double, kColumns>;
};

FlatState flatten(const MemberState& member);

/// Takes over the numbers, and makes room for the vectors that they announce. Refuses impossible ones.
void restore(MemberState& member, size_t parameters, const FlatState& flat);

/// Its learning curve, its kept weights and stand-ins, if any, then the vectors that are parked.
void for_each_vector(MemberState& member, const std::function<void(std::span<float>)>& use);

}  // namespace manyfit
