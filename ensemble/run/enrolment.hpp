#pragma once

#include <map>
#include <vector>

#include <manyfit/options.hpp>

#include "ensemble/model/model.hpp"
#include "ensemble/run/member_network.hpp"
#include "ensemble/training/data/training_data.hpp"

namespace manyfit {

/// Turns options into a model's members, before they are trained. The options must be checked and complete.
class Enrolment {
 public:
  Enrolment(Model& model, const TrainingData& data, const Options& of_run)
      : model_(model), data_(data), of_run_(of_run), networks_(model, of_run) {}

  /// Adds `count` members with the next ids, and returns their positions. With groups, they are the next group's.
  std::vector<size_t> add(const Options& options, size_t count);
  /// Of the next `count` members, were they given these options.
  double parameters_of(const Options& options, size_t count);
  /// Of training one member with these options, in the unit of MemberSet::epoch_cost.
  double work_of(const Options& options);
  /// The members so far, without refits.
  size_t size() const { return model_.members.size() - refits_.size(); }
  /// Refits come after the members, so no more members can be added then.
  bool has_refits() const { return !refits_.empty(); }

  /// Adds the member that retrains this one on all rows, unless it is there, and returns its position. Refits have
  /// their originals' ids, and come after all others.
  size_t add_refit(size_t original, bool in_time_order);
  /// Gives each original the weights of its refit, if that has finished, and removes the refits. Returns how many had.
  size_t adopt_refits();

  /// Gives a member other options. Any vectors that it has must suit their network.
  void reassign(size_t member, const Options& options);
  /// Makes a member a copy of another, to go on from there with other options.
  void inherit(size_t member, size_t parent, const Options& options);

 private:
  void give_initial_weights(MemberState& member) const;

  Model& model_;
  const TrainingData& data_;
  const Options& of_run_;
  MemberNetworks networks_;
  /// The model's networks, each with its `frequency`, which changes only how the weights are drawn.
  std::vector<std::pair<Network, double>> stacks_;
  std::map<Settings, uint32_t> settings_indices_;
  std::map<size_t, size_t> refits_;  ///< by original
};

}  // namespace manyfit
