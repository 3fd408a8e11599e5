#include "ensemble/search/portfolio/halves.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ensemble/assessment/conclusion.hpp"
#include "ensemble/search/selection.hpp"
#include "lib/core/vectors.hpp"

namespace manyfit {
namespace {

/// The trials that a half keeps in a long search.
constexpr size_t kFinalists = 16;

/// One half of the validation rows of all splits, and what each trial's members say of them together.
struct HalfOfRows {
  Truth truth;
  std::vector<size_t> start_of_split;         ///< in rows
  std::vector<std::vector<float>> forecasts;  ///< by candidate

  /// The loss of training, whose class weights a score would undo.
  double loss_of(const Features& features, std::span<const double> values) const {
    const Head head(features);
    double sum = 0;
    for (size_t target = 0; target < truth.targets; ++target) {
      truth.for_each(target, [&](size_t row, double value, double weight) {
        sum += weight * features.target(target).class_weight(value) *
               loss_of_forecast(head, &values[row * head.width], target, value);
      });
    }
    return std::isnan(sum) ? INFINITY : sum;
  }

  /// By candidate.
  std::vector<double> shares(const Features& features, const CancelCheck& check_cancel) const {
    const auto badness = [&](std::span<const double> mean) { return Badness(loss_of(features, mean), 0); };
    const std::vector<int> picks = greedy_picks(forecasts, badness, check_cancel);
    const double total = std::reduce(picks.begin(), picks.end());
    return collect<double>(picks, [&](int own) { return own / total; });
  }

  /// Those with a share come first, since an overconfident trial is poor alone and may still be good in a mix.
  std::vector<size_t> finalists(const Features& features) const {
    const std::vector<double> in_mix = shares(features, {});
    const auto losses = collect<double>(forecasts, [&](const std::vector<float>& own) {
      return loss_of(features, std::vector<double>(own.begin(), own.end()));
    });
    std::vector<size_t> best = indices(losses.size());
    std::ranges::stable_sort(best, {}, [&](size_t own) { return std::pair(-in_mix[own], losses[own]); });
    best.resize(std::min(best.size(), kFinalists));
    return best;
  }
};

/// The candidates are these trials.
std::array<HalfOfRows, kHalves> halves_of(Trials& trials, std::span<const size_t> candidates) {
  const Model& model = trials.run().model();
  const Scoring scoring = trials.run().scoring(trials.rows_to_score());
  const size_t width = Head(model.features).width;
  std::array<HalfOfRows, kHalves> halves;
  std::vector<size_t> cuts;
  for (const Split& split : scoring.data.splits) {
    const RowList rows = scoring_rows(split, scoring.most_rows);
    const auto cut = static_cast<uint32_t>(cuts.emplace_back(scoring_rows_of_first_half(split, scoring.most_rows)));
    for (HalfOfRows& half : halves) half.start_of_split.push_back(half.truth.rows);
    halves[0].truth.append(model.features, scoring.data.arrays, {cut, rows.data()});
    halves[1].truth.append(model.features, scoring.data.arrays,
                           {static_cast<uint32_t>(rows.size() - cut), rows.data() + cut});
  }

  for (const size_t trial : candidates) {
    const std::vector<size_t> members = trials.members_of(trial);
    std::vector<std::vector<float>> of_members(members.size());
    predict_held_out(model, scoring, members, [&](size_t member, auto values, const Truth& /*own*/) {
      of_members[member - members.front()].assign(values.begin(), values.end());
    });
    const auto part = static_cast<float>(cuts.size()) / static_cast<float>(members.size());
    for (HalfOfRows& half : halves) half.forecasts.emplace_back(half.truth.rows * width);
    for (size_t place = 0; place < members.size(); ++place) {
      const size_t split = place % cuts.size();
      for (size_t i = 0, cut = cuts[split] * width; i < of_members[place].size(); ++i) {
        HalfOfRows& half = halves[i < cut ? 0 : 1];
        half.forecasts.back()[half.start_of_split[split] * width + (i < cut ? i : i - cut)] +=
            part * of_members[place][i];
      }
    }
  }
  return halves;
}

/// A row of a fold meets one member of each trial, and a new row the mean of all folds. That mean removes far more
/// noise from a long schedule than from a short one, so the rows ask for too little of those. Where they ask for less
/// than half, the table is noisy, and more would overfit.
void favour_long_schedules(Trials& trials, std::span<const size_t> candidates, std::span<double> shares) {
  constexpr double kLong = 0.4;  // of the recipe's epochs
  constexpr double kFactor = 2;
  if (trials.run().model().folds == 1) return;
  const int usual = trials.run().table().options().epochs[0];
  const auto is_long = [&](size_t i) { return trials.epochs_of(candidates[i]) > kLong * usual; };
  double of_long = 0;
  for (size_t i = 0; i < shares.size(); ++i) of_long += is_long(i) ? shares[i] : 0;
  if (of_long <= 0.5) return;
  for (size_t i = 0; i < shares.size(); ++i) shares[i] *= (is_long(i) ? kFactor : 1) / (1 + (kFactor - 1) * of_long);
}

}  // namespace

Choosable where_useful(Trials& trials, std::span<const size_t> first, size_t probe) {
  constexpr double kGoodPart = 0.15;
  Choosable choosable{first.size(), first.size()};
  if (trials.run().monitor().stopped()) return choosable;
  const auto candidates = collect_if<size_t>(
      first, [&](size_t trial) { return trials[trial].score.has_value(); }, std::identity());
  // If the probe has diverged, the others may not.
  if (std::ranges::count(candidates, probe) == 0) return {SIZE_MAX, SIZE_MAX};
  const auto ask = [&] {
    for (size_t half = 0; const HalfOfRows& rows : halves_of(trials, candidates)) {
      const std::vector<double> shares = rows.shares(trials.run().model().features, {});
      choosable[half++] =
          shares[std::ranges::find(candidates, probe) - candidates.begin()] >= kGoodPart ? SIZE_MAX : first.size();
    }
  };
  attempt(trials.run().model(), trials.run().monitor(), ask, "The longer trials were left out");
  return world().agree(choosable);
}

void select_by_halves(Trials& trials, std::span<const size_t> scored, Choosable choosable) {
  Model& model = trials.run().model();
  std::vector<size_t> candidates(scored.begin(), scored.end());
  std::ranges::sort(candidates);
  std::array<std::vector<double>, kHalves> shares;
  for (size_t half = 0; HalfOfRows & rows : halves_of(trials, candidates)) {
    rows.forecasts.resize(
        std::max<size_t>(1, std::ranges::lower_bound(candidates, choosable[half]) - candidates.begin()));
    shares[half] = rows.shares(model.features, trials.run().monitor().listen());
    favour_long_schedules(trials, candidates, shares[half]);
    shares[half].resize(candidates.size());
    world().broadcast(shares[half++]);
  }

  for (size_t candidate = 0; candidate < candidates.size(); ++candidate) {
    const std::vector<size_t> members = trials.members_of(candidates[candidate]);
    const auto count = static_cast<double>(members.size());
    const std::array of_other{shares[1][candidate] / count, shares[0][candidate] / count};
    for (const size_t member : members) {
      model.members[member].half_shares = of_other;
      model.members[member].share = std::midpoint(of_other[0], of_other[1]);
    }
  }
}

void drop_hopeless(Trials& trials) {
  const auto alive =
      indices_where(trials.size(), [&](size_t trial) { return trials[trial].score && !trials.is_cut(trial); });
  if (alive.size() <= 2 * kFinalists || trials.run().monitor().stopped()) return;
  std::vector<uint8_t> is_kept(alive.size());
  for (const HalfOfRows& half : halves_of(trials, alive)) {
    for (const size_t candidate : half.finalists(trials.run().model().features)) is_kept[candidate] = 1;
  }
  world().broadcast(is_kept);
  for (size_t candidate = 0; candidate < alive.size(); ++candidate) {
    if (is_kept[candidate] == 0) trials.prune(alive[candidate]);
  }
}

}  // namespace manyfit
