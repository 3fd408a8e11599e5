// What the loop takes and gives: members, as plain data. A member that is on no device is whole here, so pausing for a
// search, a checkpoint and moving to another rank are all one thing.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <manyfit/results.hpp>

#include "ensemble/options/settings.hpp"
#include "ensemble/training/state/learning_curve.hpp"
#include "lib/engine/engine.hpp"

namespace manyfit {

constexpr size_t kHalves = 2;

struct MemberState {
  static constexpr std::array kParked{Part::weights, Part::first_moment, Part::second_moment, Part::best_weights,
                                      Part::average};

  int id = 0;
  Status status = Status::finished;
  uint32_t settings_index = 0;  ///< of its settings by name, which the loop's caller keeps
  uint32_t network = 0;         ///< in MemberSet::networks
  int epochs = 0;
  uint32_t valid_rows = 0;
  std::optional<int> best_epoch{};
  std::optional<double> train_loss{};  ///< over the epoch of the weights that are kept
  std::optional<double> valid_loss{};  ///< of those weights
  double share = 0;                    ///< its part in the prediction
  std::vector<float> weights{};
  LearningCurve curve{};
  bool refitted = false;  ///< trained on all rows after its validation
  uint32_t group = 0;     ///< where there are groups; each has the same ids

  /// A member that keeps its best epoch looks too good on the rows that chose it. So each half of its validation rows
  /// also chooses an epoch by itself, and the weights of that epoch stand in for the member on the other half. A
  /// refitted member's stand-ins are those of its validation.
  ///
  /// These are the weights for the first half and then those for the second or, if that is less, just their outputs:
  /// [validation rows, outputs], in the order of Split::halved.
  std::vector<float> stand_ins{};

  /// Likewise its share may be chosen on its validation rows. These are then its parts in predicting each half of them,
  /// as the other half chose. They are not saved.
  std::optional<std::array<double, kHalves>> half_shares{};

  // The rest is only for going on with its training.

  std::shared_ptr<const MemberSettings> settings{};
  uint32_t train_rows = 0;
  std::optional<uint32_t> refit_of{};  ///< the position of the member that this one retrains on all rows
  bool ended = false;
  int64_t step = 0;
  LossSum epoch_loss{};
  struct Choice {
    int epoch = 0;
    double loss = NAN;
  };
  std::array<Choice, kHalves> choices{};     ///< of the halves
  std::vector<std::vector<float>> parked{};  ///< by kParked, as far as it has any

  size_t batch_size() const { return std::min<size_t>(settings->batch_size, train_rows); }
  int64_t steps_per_epoch() const {
    return static_cast<int64_t>((train_rows + (settings->drops_last(train_rows) ? 0 : batch_size() - 1)) /
                                batch_size());
  }
  /// The epoch after which it pauses, to go through this fraction of its epochs.
  int epoch_at(double fraction) const {
    return std::max(1, static_cast<int>(std::lround(fraction * settings->epochs)));
  }

  double share_in(std::optional<size_t> half) const { return half && half_shares ? (*half_shares)[*half] : share; }

  bool has_stand_in_weights() const { return !weights.empty() && stand_ins.size() == kHalves * weights.size(); }
  bool has_stand_in_outputs() const { return !stand_ins.empty() && !has_stand_in_weights(); }
  /// Only a member that began in format version 1 can have chosen an epoch and lack stand-ins.
  bool is_flattered() const { return best_epoch && stand_ins.empty(); }

  /// Frees what only training needs. A member that has diverged keeps no figures.
  void retire() {
    for (std::optional<double>* loss : {&train_loss, &valid_loss}) {
      if (status == Status::diverged || !std::isfinite(loss->value_or(0))) loss->reset();
    }
    if (status == Status::diverged) best_epoch.reset();
    parked.clear();
  }
};

/// What predicts this half of the member's validation rows, unless the outputs are stored.
template <class State>
auto weights_for_half(State& member, size_t half) {
  const size_t size = member.weights.size();
  return member.has_stand_in_weights() ? std::span(member.stand_ins).subspan(half * size, size)
                                       : std::span(member.weights);
}

/// The members of one run, their networks, and where they have trained. A member is known by its position here.
struct MemberSet {
  std::vector<Network> networks;  ///< one for each stack
  std::vector<MemberState> members;

  std::string engine{};
  std::string engine_reason{};
  std::vector<std::string> devices{};

  size_t parameters(size_t member) const { return networks[members[member].network].parameters(); }

  /// The work of one step, roughly in multiply-adds of the forward pass.
  double step_cost(size_t member) const {
    constexpr size_t kUpdateInRows = 8;
    constexpr size_t kRowInParameters = 100;
    return static_cast<double>(members[member].batch_size()) *
               (networks[members[member].network].cost_of_row() + kRowInParameters) +
           static_cast<double>(kUpdateInRows * (parameters(member) + kRowInParameters));
  }
  double epoch_cost(size_t member) const {
    return members[member].train_rows / static_cast<double>(members[member].batch_size()) * step_cost(member);
  }
};

}  // namespace manyfit
