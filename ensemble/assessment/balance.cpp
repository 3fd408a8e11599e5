#include "ensemble/assessment/balance.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "ensemble/prediction/predictor.hpp"
#include "ensemble/training/data/outer_scaling.hpp"
#include "lib/core/parallel.hpp"

namespace manyfit {
namespace {

/// What one member predicts of its training rows, and what is true of them.
class Totals {
 public:
  Totals(const Features& features, const Head& head)
      : features_(features), head_(head), predicted_(head.means), actual_(head.means), weights_(head.targets) {}

  void add(std::span<const float> forecasts, const Truth& truth, size_t first_row) {
    const size_t classes = head_.classes;
    for (size_t i = 0; i < forecasts.size() / head_.width * head_.targets; ++i) {
      const float* forecast = &forecasts[i / head_.targets * head_.width];
      const size_t target = i % head_.targets;
      const double value = truth.values[first_row * head_.targets + i];
      const double weight = truth.weights[first_row * head_.targets + i] * features_.target(target).class_weight(value);
      if (weight == 0) continue;
      weights_[target] += weight;
      if (classes == 0) {
        predicted_[target] += weight * forecast[target];
        actual_[target] += weight * value;
        continue;
      }
      for (size_t k = target * classes; k < (target + 1) * classes; ++k) predicted_[k] += weight * forecast[k];
      actual_[target * classes + static_cast<size_t>(value)] += weight;
    }
  }

  /// What to add to each of the network's outputs.
  std::vector<float> shifts(size_t rows) const {
    std::vector<float> shifts(features_.outputs());
    for (size_t target = 0; target < head_.targets; ++target) {
      if (head_.classes > 0) {
        head_.shift_logits(target, class_shifts(target, rows), std::span(shifts));
      } else {
        shifts[target] = static_cast<float>(has_log_link(head_.objective.loss)
                                                ? std::log(actual_[target] / predicted_[target])
                                                : (actual_[target] - predicted_[target]) / weights_[target]);
      }
    }
    std::ranges::replace_if(
        shifts, [](float shift) { return !std::isfinite(shift); }, 0);
    return shifts;
  }

 private:
  std::vector<double> class_shifts(size_t target, size_t rows) const {
    const double smoothing = head_.objective.label_smoothing;
    const double half_row = weights_[target] / static_cast<double>(rows) / 2;  // for a class that these rows lack
    std::vector<double> shifts;
    for (size_t k = target * head_.classes; k < (target + 1) * head_.classes; ++k) {
      const double wanted = std::lerp(actual_[k], weights_[target] / static_cast<double>(head_.classes), smoothing);
      shifts.push_back(std::log(wanted > 0 ? wanted / predicted_[k] : half_row / (predicted_[k] + half_row)));
    }
    return shifts;
  }

  const Features& features_;
  const Head& head_;
  std::vector<double> predicted_;
  std::vector<double> actual_;
  std::vector<double> weights_;
};

/// A member's sets of weights: its own, and then its stand-ins'.
constexpr size_t kSets = 1 + kHalves;

template <class Record>
auto set_of(Record& member, size_t set) {
  return set == 0 ? std::span(member.weights) : weights_for_half(member, set - 1);
}

/// Balances one set of weights of members that train on the same rows. Their later sets that are equal follow it.
void balance_set(Model& model, const Scoring& scoring, std::span<const size_t> members, size_t set, const RowList& rows,
                 std::vector<bool>& done) {
  Predictor predictor(model, scoring.device, members, [set](const MemberState& member) { return set_of(member, set); });
  const Truth truth(model.features, scoring.data.arrays, view_of(rows));
  std::vector<Totals> totals(members.size(), Totals(model.features, predictor.head()));
  predictor.run(scoring.data.arrays, view_of(rows), [&](const Predictor::Piece& piece) {
    scoring.check_cancel();
    parallel_for(piece.members, [&](size_t i, int /*worker*/) {
      totals[piece.first_member + i].add(piece.of(i), truth, piece.first_row);
    });
  });

  for (size_t i = 0; const size_t position : predictor.members()) {
    MemberState& member = model.members[position];
    const std::vector<float> shifts = totals[i++].shifts(rows.size());
    const bool shares_rows = member.has_stand_in_weights() && !(set == 0 && member.refitted);
    for (size_t later = shares_rows ? kSets : set + 1; later-- > set;) {
      if (done[position * kSets + later] || !std::ranges::equal(set_of(member, later), set_of(member, set))) continue;
      const std::span bias = set_of(member, later).subspan(offset_of_output_bias(model.networks[member.network]));
      std::ranges::transform(shifts, bias, bias.begin(), std::plus());
      done[position * kSets + later] = true;
    }
  }
}

}  // namespace

void balance_members(Model& model, const Scoring& scoring) {
  // Under the Gaussian loss, the errors of noisy rows must not move the rows that are known closely.
  if (traits_of(model.features.objective.loss).aim != Aim::mean) return;
  std::vector<bool> done(model.members.size() * kSets);
  for (size_t set = 0; set < kSets; ++set) {
    std::map<std::pair<bool, size_t>, std::vector<size_t>> by_rows;
    for (size_t i = 0; i < model.members.size(); ++i) {
      const MemberState& member = model.members[i];
      if (member.weights.empty() || member.epochs == 0 || done[i * kSets + set]) continue;
      if (set > 0 && !member.has_stand_in_weights()) continue;
      const bool on_all = set == 0 && member.refitted;
      by_rows[{on_all, scoring.data.bootstrap_seed ? i
                       : on_all                    ? 0
                                                   : member.id % scoring.data.splits.size()}]
          .push_back(i);
    }
    for (const auto& [key, members] : by_rows)
      balance_set(model, scoring, members, set, scoring.data.rows_of(model.members[members[0]].id, key.first)->train,
                  done);
  }
}

}  // namespace manyfit
