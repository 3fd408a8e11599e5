#include "ensemble/assessment/baseline.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "ensemble/assessment/linear/lessons.hpp"
#include "ensemble/assessment/linear/linear_model.hpp"
#include "ensemble/prediction/metrics.hpp"
#include "ensemble/prediction/thresholds.hpp"
#include "lib/core/vectors.hpp"

namespace manyfit {
namespace {

float offset_of(const TrainingData& data, uint32_t row) {
  return data.objective.offset ? data.arrays.y[(size_t{row} + 1) * data.arrays.y_columns - 1] : 0;
}

double exposure_of(const TrainingData& data, uint32_t row) { return std::exp(double{offset_of(data, row)}); }

/// Each class starts with half an average row, so that one which the sample lacks is not impossible.
void guess_classes(const Truth& known, size_t target, std::span<double> probabilities) {
  double total = 0;
  double rows = 0;
  known.for_each(target, [&](size_t /*row*/, double label, double weight) {
    probabilities[static_cast<size_t>(label)] += weight;
    total += weight;
    ++rows;
  });
  const double prior = rows > 0 ? total / rows / 2 : 1;
  for (double& own : probabilities) own = (own + prior) / (total + prior * static_cast<double>(probabilities.size()));
}

double quantile_of(const Truth& known, size_t target, double level) {
  std::vector<std::pair<double, double>> values;
  known.for_each(target, [&](size_t /*row*/, double value, double weight) { values.emplace_back(value, weight); });
  return weighted_quantile(std::move(values), level);
}

/// The best guess that ignores all features: the class frequencies of these rows, their median or quantiles if the loss
/// aims at those, and otherwise their mean, per unit of any exposure.
std::vector<double> constant_forecast(const Features& features, const TrainingData& data, const Head& head,
                                      const RowList& rows) {
  const Truth known(features, data.arrays, view_of(rows));
  const Objective& objective = head.objective;
  std::vector<double> forecast(head.width);
  for (size_t target = 0; target < head.targets; ++target) {
    if (head.classes > 0) {
      guess_classes(known, target, std::span(forecast).subspan(target * head.classes, head.classes));
    } else if (traits_of(objective.loss).aim == Aim::median) {
      forecast[target] = quantile_of(known, target, 0.5);
      for (size_t level = 0; level < head.levels; ++level)
        forecast[head.quantiles_at(target) + level] = quantile_of(known, target, objective.levels[level]);
    } else {
      double sum = 0;
      double exposure = 0;
      known.for_each(target, [&](size_t row, double value, double weight) {
        sum += weight * value;
        exposure += weight * exposure_of(data, rows[row]);
      });
      forecast[target] = sum * reciprocal_or_zero(exposure);
    }
  }
  return forecast;
}

/// The rows that the baselines are scored on.
struct Exam {
  const Model& model;
  const Scoring& scoring;
  const RowList& rows;
  const Truth& truth;
  std::vector<Lesson> lessons;
};

Metrics score_constant(const Exam& exam) {
  constexpr size_t kRowsInAll = 1 << 18;
  constexpr size_t kLeastRows = 1 << 10;
  const Features& features = exam.model.features;
  const TrainingData& data = exam.scoring.data;
  const Head head(features, exam.model.thresholds);
  const size_t enough = std::max(kLeastRows, kRowsInAll / exam.lessons.size());
  ErrorSums errors;
  for (const auto& [train, places] : exam.lessons) {
    const std::vector<double> constant = constant_forecast(features, data, head, thinned(*train, enough));
    std::vector<double> forecast = constant;
    for (const uint32_t place : places) {
      for (size_t target = 0; head.objective.offset && target < head.targets; ++target)
        forecast[target] = constant[target] * exposure_of(data, exam.rows[place]);
      errors.add(head, std::span<const double>(forecast), exam.truth, place);
    }
  }
  Metrics metrics = errors.metrics(features, target_variances(exam.truth));
  // A threshold that was chosen for the ensemble says nothing of a constant.
  if (features.threshold.chooses()) metrics.accuracy = metrics.f1 = metrics.balanced_accuracy = std::nullopt;
  return metrics;
}

/// Gathers the linear model's scores, a few rows at a time. Only two classes are ranked, which takes all rows at once.
class LinearScores {
 public:
  explicit LinearScores(const Exam& exam)
      : exam_(exam),
        head_(exam.model.features, exam.model.thresholds),
        ranked_(head_.classes == 2 ? exam.rows.size() * head_.width : 0) {}

  void add(const linear::LinearModel& fitted, std::span<const uint32_t> places) {
    constexpr size_t kValuesAtOnce = 1 << 16;
    std::vector<float> forecast(head_.width);
    for (size_t count = 0; !places.empty(); places = places.subspan(count)) {
      count = std::min(places.size(), kValuesAtOnce / head_.width + 1);
      const auto rows = collect<uint32_t>(places.first(count), [&](uint32_t place) { return exam_.rows[place]; });
      const std::vector<float> outputs = fitted.outputs(rows);
      for (size_t i = 0; i < count; ++i) {
        head_.forecast(&outputs[i * outputs.size() / count], offset_of(exam_.scoring.data, rows[i]), {},
                       forecast.data());
        errors_.add(head_, std::span<const float>(forecast), exam_.truth, places[i]);
        if (!ranked_.empty()) std::ranges::copy(forecast, &ranked_[places[i] * head_.width]);
      }
    }
  }

  Metrics metrics() const {
    const Features& features = exam_.model.features;
    if (ranked_.empty()) return errors_.metrics(features, target_variances(exam_.truth));
    if (!features.threshold.chooses()) return score(features, {head_, ranked_}, exam_.truth);
    const std::vector<double> own = cross_fitted_thresholds(features.threshold.metric, {head_, ranked_}, exam_.truth);
    return score(features, {Head(features, own), ranked_}, exam_.truth);
  }

 private:
  const Exam& exam_;
  Head head_;
  ErrorSums errors_;
  std::vector<double> ranked_;
};

/// A few percent of training's time, given that the engines do several times as many multiply-adds in a second, and a
/// GPU many more. A fraction of a second is always granted, and more than some seconds never.
double linear_budget(const Model& model, const TrainingData& data) {
  constexpr double kLeast = 3e8;
  constexpr double kMost = 3e10;
  const auto is_cpu = [](const std::string& device) { return device.starts_with("cpu"); };
  const double part = std::ranges::all_of(model.devices, is_cpu) ? 0.02 : 0.002;
  double forward = 0;
  for (const MemberState& member : model.members) {
    const auto rows = static_cast<double>(data.split_of(member.id).train.size());
    forward += model.networks[member.network].cost_of_row() * member.epochs * rows;
  }
  return std::clamp(part * forward, std::clamp(forward, kLeast / 10, kLeast), kMost);
}

LinearBaseline left_out(std::string_view why) {
  return {.note = fmt::format("The linear model is left out: {}.", why)};
}

/// What the linear model learns from, cut down to its budget.
struct Syllabus {
  std::vector<Lesson> lessons;
  size_t rows;  ///< at most, in each
};

/// How many times over the budget would pay for it.
double slack_of(const Syllabus& syllabus, const linear::LinearModel& model, double budget) {
  const double fits = static_cast<double>(syllabus.lessons.size()) + model.fits_to_choose(syllabus.rows);
  return budget / (fits * model.passes_in_fit() * static_cast<double>(syllabus.rows) * model.cost_of_row());
}

/// Joining folds saves more work for the rows that it costs than a sample does, so it comes first.
void shorten(Syllabus& syllabus, const linear::LinearModel& model, double budget, size_t rows_of_data) {
  constexpr size_t kLeastRows = 2000;  // to be a fair peer of members that had more
  const size_t fewest = syllabus.rows / 2;
  const auto is_too_short = [&](const Lesson& own) { return own.train->size() < fewest; };
  while (syllabus.lessons.size() > 2 && slack_of(syllabus, model, budget) < 1) {
    std::vector<Lesson> joined = in_pairs(syllabus.lessons, rows_of_data);
    if (std::ranges::any_of(joined, is_too_short)) break;
    syllabus.rows = most_rows_of(joined).size();
    syllabus.lessons = std::move(joined);
  }
  while (syllabus.rows > kLeastRows && slack_of(syllabus, model, budget) < 1)
    syllabus.rows = std::max(kLeastRows, syllabus.rows * 3 / 4);
}

/// Throws Unconverged.
LinearBaseline fit_and_score(const Exam& exam, const Syllabus& syllabus, linear::LinearModel& model) {
  const auto sample_of = [&](const RowList& all) {
    return stratified_sample(exam.model.features, exam.scoring.data.arrays, all, syllabus.rows, {});
  };
  const double penalty = model.choose_penalty(sample_of(most_rows_of(syllabus.lessons)));
  LinearScores scores(exam);
  for (const auto& [train, places] : syllabus.lessons) {
    model.fit(sample_of(*train), penalty);
    scores.add(model, places);
  }
  LinearBaseline linear{scores.metrics(), penalty};
  if (const size_t all = most_rows_of(exam.lessons).size(); syllabus.rows < all)
    linear.note = fmt::format("To save time, the linear model learned from {} of {} rows.", syllabus.rows, all);
  return linear;
}

LinearBaseline score_linear(const Exam& exam) {
  constexpr size_t kMostParameters = 1 << 17;
  constexpr double kAmple = 4;
  constexpr const char* kTooSlow = "it does not converge in a small part of training's time";
  const Features& features = exam.model.features;
  const TrainingData& data = exam.scoring.data;
  if (!features.own_loss.name.empty()) return left_out("the loss is a function of your own");
  if (features.arrangement && features.arrangement->tokens > 0) return left_out("the inputs are tokens");
  const double budget = linear_budget(exam.model, data);
  linear::LinearModel model(features, data.arrays, budget, exam.scoring.check_cancel);
  if (model.parameters() > kMostParameters) return left_out("it would have too many coefficients to fit quickly");

  Syllabus syllabus{exam.lessons, most_rows_of(exam.lessons).size()};
  if (slack_of(syllabus, model, budget) < kAmple) model.hurry();
  shorten(syllabus, model, budget, data.arrays.rows);
  if (slack_of(syllabus, model, budget) < 1 / kAmple) return left_out(kTooSlow);
  try {
    return fit_and_score(exam, syllabus, model);
  } catch (const linear::Unconverged&) {
    return left_out(kTooSlow);
  }
}

}  // namespace

void score_baselines(const Model& model, const Scoring& scoring, const RowList& rows, const Truth& truth,
                     Diagnostics& diagnostics) {
  const Exam exam{model, scoring, rows, truth,
                  lessons_for(model, scoring.data, rows, diagnostics.scored_on == "valid")};
  diagnostics.baseline = score_constant(exam);
  diagnostics.linear = diagnostics.scored_on == "train" ? left_out("no rows were held out") : score_linear(exam);
}

}  // namespace manyfit
