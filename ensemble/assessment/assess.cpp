#include "ensemble/assessment/assess.hpp"

#include <algorithm>

#include "ensemble/assessment/baseline.hpp"
#include "ensemble/assessment/diagnose.hpp"
#include "ensemble/assessment/fingerprint.hpp"
#include "ensemble/assessment/profiles.hpp"
#include "ensemble/assessment/tempering.hpp"
#include "ensemble/prediction/intervals.hpp"
#include "ensemble/prediction/thresholds.hpp"

namespace manyfit {
namespace {

ScoredRows score_with_all(const Model& model, const Scoring& scoring, const RowList& rows) {
  Predictor predictor(model, scoring.device);
  return score_rows(predictor, scoring.data.arrays, view_of(rows), scoring.check_cancel);
}

/// The errors are those of each row's own judges, in units of the whole ensemble's spread. New rows will meet the
/// whole, so its own errors are a floor: it may be worse than the judges, or fall on the other side of tied targets.
Conformal calibrate_on_validation(const Model& model, Scoring scoring, int repeats) {
  constexpr size_t kValues = 1 << 22;
  const size_t enough = std::clamp<size_t>(kValues / Head(model.features).width, 2'000, 20'000);
  scoring.most_rows = std::min(enough, scoring.most_rows) * repeats / scoring.data.splits.size() + 1;
  const HeldOutScores held_out = score_held_out(model, scoring);
  const Forecasts of_judges = forecasts_of(model, held_out.scored.mixture);
  const ScoredRows scored = score_with_all(model, scoring, held_out.rows);
  const Forecasts whole = forecasts_of(model, scored.mixture);
  // A mix has members that learn their rows by heart beside some that do not, so on those rows its spread gives away
  // the error. Its judges differ enough to have a spread of their own.
  const Forecasts& with_spread = model.leaderboard.search == kRecipeSearch ? of_judges : whole;
  Conformal conformal{false, conformal_scores(model.features, of_judges, with_spread, scored.truth)};
  for (size_t target = 0; const auto& floor : conformal_scores(model.features, whole, whole, scored.truth)) {
    std::vector<double>& scores = conformal.scores[target++];
    std::ranges::transform(scores, floor, scores.begin(), std::ranges::max);
  }
  return conformal;
}

Conformal calibrate_intervals(const Model& model, const Scoring& scoring, const Holdout& holdout, bool validated) {
  if (holdout.calibration.empty())
    return validated ? calibrate_on_validation(model, scoring, holdout.repeats) : Conformal();
  const ScoredRows scored = score_with_all(model, scoring, holdout.calibration);
  const Forecasts forecasts = forecasts_of(model, scored.mixture);
  return {holdout.exchangeable, conformal_scores(model.features, forecasts, forecasts, scored.truth)};
}

/// They were scored before there was a threshold.
void forget_label_scores(MemberScores& scores) {
  const auto forget = [](Metrics& metrics) {
    metrics.accuracy = metrics.f1 = metrics.balanced_accuracy = std::nullopt;
  };
  for (auto& [member, metrics] : scores.members) forget(metrics);
  for (auto& [size, ensembles] : scores.by_size) std::ranges::for_each(ensembles, forget);
}

/// On the validation rows, whose own labels are then cross-fitted, or else on the calibration rows.
void choose_thresholds(Model& model, const Scoring& scoring, const Holdout& holdout, HeldOutScores& held_out) {
  const ThresholdMetric metric = model.features.threshold.metric;
  if (!held_out.validated) {
    if (holdout.calibration.empty()) return;
    const ScoredRows scored = score_with_all(model, scoring, holdout.calibration);
    model.thresholds = best_thresholds(metric, forecasts_of(model, scored.mixture), scored.truth);
    held_out = score_held_out(model, scoring);
    return;
  }
  ScoredRows& scored = held_out.scored;
  const Forecasts forecasts = forecasts_of(model, scored.mixture);
  model.thresholds = best_thresholds(metric, forecasts, scored.truth);
  if (model.thresholds.empty()) return;
  scored.thresholds = cross_fitted_thresholds(metric, forecasts, scored.truth);
  forget_label_scores(scored.scores);
}

void keep_diagnostics(Model& model, const Scoring& scoring, const char* name, const RowList& rows,
                      const ScoredRows& scored) {
  const Forecasts forecasts = forecasts_of(model, scored.mixture, scored.thresholds);
  Diagnostics diagnostics = diagnose(model.features, forecasts, scored.truth);
  diagnostics.scored_on = name;
  const ScoredData whole{model.features, scoring.data.arrays, rows, forecasts, scored.truth};
  if (!scoring.observe) add_profiles({&whole, 1}, diagnostics);  // groups are profiled together
  score_baselines(model, scoring, rows, scored.truth, diagnostics);
  model.diagnostics = std::move(diagnostics);
}

}  // namespace

void forget_assessment(Model& model, double temperature) {
  model.temperature = temperature > 0 ? temperature : 1;
  model.logit_shifts.clear();
  model.noise.assign(model.features.task == Task::regression ? model.features.targets.size() : 0, 1);
  model.thresholds = given_thresholds(model.features);
  model.conformal = {};
  model.evaluations.clear();
  model.diagnostics.reset();
  model.out_of_fold = {};
}

HeldOutScores fit_spread(Model& model, const Scoring& scoring, double temperature) {
  constexpr int kRounds = 3;
  forget_assessment(model, temperature);
  const bool fits = temperature == 0 && scoring.data.validates();
  bool sharpens = false;
  // The fit tempers each row's mixture, and the model each member. Where those differ, another round mends the rest.
  for (int round = 0; fits && round < kRounds; ++round) {
    const HeldOutScores held_out = score_held_out(model, scoring);
    const TemperingFit fit = fit_tempering(held_out.scored, model);
    if (round == 0) sharpens = fit.sharpens;
    if (!fit.matters || !held_out.mixes) break;
  }
  HeldOutScores held_out = score_held_out(model, scoring);
  model.noise = fit_noise(forecasts_of(model, held_out.scored.mixture), held_out.scored.truth);

  // Stand-ins that few rows chose are often far too sure, and need the tempering that they were scored with. The mean
  // of members at their best epochs is not, and would be flattened by it.
  const auto has_chosen = [](const MemberState& member) { return member.best_epoch && !member.stand_ins.empty(); };
  if (fits && !sharpens && std::ranges::any_of(model.members, has_chosen)) {
    model.temperature = 1;
    model.logit_shifts.clear();
  }
  return held_out;
}

void assess(Model& model, const Scoring& scoring, const Holdout& holdout, double temperature) {
  model.fingerprint = fingerprint_of(model.features, scoring.data, trained_rows(model, scoring.data));
  HeldOutScores held_out = fit_spread(model, scoring, temperature);
  model.conformal = calibrate_intervals(model, scoring, holdout, held_out.validated);
  if (model.features.threshold.chooses()) choose_thresholds(model, scoring, holdout, held_out);

  const char* name = held_out.validated ? "valid" : "train";
  Evaluation& scores = model.evaluations[name] = summarize(model, held_out.scored);
  const bool has_selected = model.leaderboard.trials.size() > 1 || model.leaderboard.keep == name_of(Keep::greedy);
  scores.used_for_selection = std::ranges::any_of(model.members, [&](const MemberState& member) {
    return member.share > 0 && (member.is_flattered() || (has_selected && !member.half_shares));
  });
  if (scoring.observe) scoring.observe(name, held_out.rows, held_out.scored);
  if (holdout.test.empty()) {
    keep_diagnostics(model, scoring, name, held_out.rows, held_out.scored);
  } else {
    const ScoredRows tested = score_with_all(model, scoring, holdout.test);
    model.evaluations["test"] = summarize(model, tested, usual_interval(model));
    if (scoring.observe) scoring.observe("test", holdout.test, tested);
    keep_diagnostics(model, scoring, "test", holdout.test, tested);
  }
  if (!held_out.validated) return;
  for (uint32_t& row : held_out.rows) row = holdout.position_of(row);
  model.out_of_fold = {holdout.table_rows, std::move(held_out.rows),
                       std::make_shared<Mixture>(std::move(held_out.scored.mixture)), holdout.ids};
}

}  // namespace manyfit
