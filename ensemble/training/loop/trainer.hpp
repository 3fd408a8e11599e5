// The training loop: arrays and members in, trained members out. It knows no column, recipe, metric or option's name.
#pragma once

#include <vector>

#include "ensemble/training/loop/monitor.hpp"
#include "ensemble/training/loop/policy.hpp"
#include "ensemble/training/placement/placer.hpp"

namespace manyfit {

class Trainer {
 public:
  Trainer(const TrainingData& data, const RunSettings& settings, Policy policy)
      : data_(data), policy_(std::move(policy)), placer_(data, settings), leg_seconds_(settings.checkpoint_every) {}

  const Policy& policy() const { return policy_; }
  Placer& placer() { return placer_; }

  /// A collective. It takes `members` towards this fraction of their epochs, on all ranks and devices, as many at once
  /// as fit in memory, until a checkpoint is due. It returns false if there was nothing to do. A member that pauses and
  /// goes on ends as if it had never paused. After a stop, those not yet started stay as they were.
  bool train_leg(MemberSet& set, std::vector<size_t> members, double fraction, Monitor& monitor) const;

 private:
  void train_in_waves(MemberSet& set, std::span<const size_t> members, double fraction, Monitor& monitor) const;
  /// What the results of all members that have not ended will yet take on the host.
  size_t bytes_to_come(const MemberSet& set, bool pauses) const;

  const TrainingData& data_;
  Policy policy_;
  Placer placer_;
  double leg_seconds_;
};

}  // namespace manyfit
