#include "ensemble/search/selection.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ensemble/assessment/conclusion.hpp"
#include "ensemble/assessment/held_out.hpp"
#include "lib/core/parallel.hpp"
#include "lib/core/vectors.hpp"

namespace manyfit {
namespace {

/// Counts of right answers often tie, and then the surer ensemble wins.
Badness badness(const MetricField& metric, const Features& features, std::span<const double> mean, const Truth& truth) {
  const double score = score_by(metric, features, mean, truth);
  if (std::isnan(score)) return {INFINITY, 0};
  if (!metric.higher_is_better()) return {score, 0};
  const auto* log_loss = std::ranges::find(kMetricFields, &Metrics::log_loss, &MetricField::value);
  return {-score, features.task == Task::classification ? score_by(*log_loss, features, mean, truth) : 0};
}

bool try_to_mix(Trials& trials, std::span<const size_t> order, const Selection& mix) {
  try {
    return attempt(
        trials.run().model(), trials.run().monitor(), [&] { mix(trials, order); }, "Only the best trial predicts");
  } catch (const Interrupted&) {
    trials.run().monitor().tell("So as to stop at once, only the best trial predicts.");
    return false;
  }
}

}  // namespace

void select_greedily(Trials& trials, std::span<const size_t> order) {
  const TrainingData& data = trials.run().table().data();
  Model& model = trials.run().model();
  const size_t folds = data.splits.size();
  const size_t width = Head(model.features).width;
  constexpr size_t kMostValues = 1 << 21;  // of each candidate
  const size_t most_rows = std::max<size_t>(kMostValues / width / folds, 16);
  Truth truth;
  std::vector<size_t> start_of_fold;
  for (const Split& split : data.splits) {
    start_of_fold.push_back(truth.rows * width);
    truth.append(model.features, data.arrays, view_of(scoring_rows(split, most_rows)));
  }
  const size_t values = truth.rows * width;

  // Only the better trials take part: the rest cost time, and add little but chances to overfit.
  const bool is_slow = trials.metric().ranks_rows() ||
                       (trials.metric().judges_labels() && model.features.threshold.chooses()) ||
                       &trials.metric() == &kOwnLoss;
  const size_t budget = is_slow ? 1 << 20 : 1 << 24;
  const size_t most_candidates = std::clamp<size_t>(budget / values, 16, 256);
  std::vector<size_t> members;
  for (const size_t trial : order) std::ranges::copy(trials.members_of(trial), std::back_inserter(members));
  members.resize(std::min(members.size(), most_candidates * folds));

  std::vector<size_t> candidate_of(model.members.size());
  for (size_t i = 0; i < members.size(); ++i) candidate_of[members[i]] = i / folds;
  std::vector<std::vector<float>> candidates(members.size() / folds, std::vector<float>(values));
  predict_held_out(model, trials.run().scoring(most_rows), members,
                   [&](size_t member, auto forecasts, const Truth& /*own*/) {
                     std::ranges::copy(
                         forecasts, &candidates[candidate_of[member]][start_of_fold[model.members[member].id % folds]]);
                   });

  const std::vector<int> picks = greedy_picks(
      candidates, [&](auto mean) { return badness(trials.metric(), model.features, mean, truth); },
      trials.run().monitor().listen());
  const auto total = static_cast<double>(std::reduce(picks.begin(), picks.end()) * folds);
  for (const size_t member : members) model.members[member].share = picks[candidate_of[member]] / total;
}

std::vector<int> greedy_picks(std::span<const std::vector<float>> candidates,
                              const std::function<Badness(std::span<const double>)>& badness_of,
                              const CancelCheck& check_cancel) {
  constexpr int kMostRounds = 50;
  constexpr int kRoundsWithoutGain = 10;
  std::vector<double> sum(candidates.front().size());
  std::vector<std::vector<double>> means(thread_count());
  std::vector<Badness> outcomes(candidates.size());
  std::vector<int> picks(candidates.size());
  std::vector<int> best_picks;
  Badness best;

  for (int round = 1, best_round = 0; round <= std::min(kMostRounds, best_round + kRoundsWithoutGain); ++round) {
    if (check_cancel) check_cancel();
    parallel_for(candidates.size(), [&](size_t candidate, int worker) {
      std::vector<double>& mean = means[worker];
      mean.resize(sum.size());
      for (size_t i = 0; i < sum.size(); ++i) mean[i] = (sum[i] + candidates[candidate][i]) / round;
      outcomes[candidate] = badness_of(mean);
    });
    const auto pick = std::ranges::min_element(outcomes) - outcomes.begin();
    ++picks[pick];
    std::ranges::transform(sum, candidates[pick], sum.begin(), std::plus());
    if (round == 1 || outcomes[pick] < best) {
      best = outcomes[pick];
      best_picks = picks;
      best_round = round;
    }
  }
  return best_picks;
}

void select_members(Trials& trials, std::span<const size_t> order, const Selection& mix) {
  const Keep keep = trials.settings().keep;
  Model& model = trials.run().model();
  const auto is_whole = [&](size_t trial) { return trials[trial].score && trials[trial].status != Status::pruned; };
  const std::span whole(order.begin(), std::ranges::find_if_not(order, is_whole));
  if (keep == Keep::all || whole.empty()) {
    model.share_equally(indices(trials.run().enrolment().size()));
  } else if (keep == Keep::best || !try_to_mix(trials, whole, mix)) {
    model.share_equally(trials.members_of(whole.front()));
  }
}

}  // namespace manyfit
