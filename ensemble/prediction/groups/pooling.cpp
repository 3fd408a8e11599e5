#include "ensemble/prediction/groups/pooling.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "lib/core/vectors.hpp"
#include "lib/math/statistics.hpp"

namespace manyfit {
namespace {

/// The figures that are means over the rows: by their weights, and with each counting once.
constexpr std::array kWeightedMeans{&Metrics::mae,      &Metrics::nll,      &Metrics::crps,    &Metrics::pinball,
                                    &Metrics::deviance, &Metrics::accuracy, &Metrics::log_loss};
constexpr std::array kPlainMeans{&Metrics::coverage, &Metrics::interval_width, &Metrics::set_size};

/// What a weight of 1 in a group's arrays stands for.
double unit_of_weights(const Features& features) {
  const std::optional<size_t> column = features.weight_column();
  return column ? features.columns[*column].scaling.scale : 1;
}

/// Puts together the groups' figures for one target.
class Pool {
 public:
  Pool(std::span<const ScoredGroup> groups, size_t target) : weights_(groups.size()), rows_(groups.size()) {
    Mean mean;
    for_each_row(groups, target, [&](size_t group, double value, double weight) {
      weights_[group] += weight;
      ++rows_[group];
      mean.add(value, weight);
    });
    for_each_row(groups, target, [&](size_t /*group*/, double value, double weight) {
      variance_.add(square(value - mean.value().value_or(0)), weight);
    });
  }

  /// `each` has an entry for each group. Intervals are judged where there are any, and all else only on all rows.
  Metrics of(std::span<const Metrics> each) const {
    Metrics all;
    for (const auto field : kWeightedMeans) {
      const auto lacks = [&](size_t i) { return weights_[i] > 0 && !(each[i].*field); };
      if (std::ranges::none_of(indices(each.size()), lacks)) all.*field = mean_by(weights_, each, field);
    }
    for (const auto field : kPlainMeans) all.*field = mean_by(rows_, each, field);
    Mean squared;
    for (size_t i = 0; i < each.size(); ++i) {
      if (const std::optional<double> rmse = each[i].rmse) squared.add(square(*rmse), weights_[i]);
    }
    const std::optional<double> error = squared.value();
    if (error) all.rmse = std::sqrt(*error);
    if (const double variance = variance_.value().value_or(0); error && variance > 0) all.r2 = 1 - *error / variance;
    return all;
  }

 private:
  static void for_each_row(std::span<const ScoredGroup> groups, size_t target, const auto& use) {
    for (size_t i = 0; i < groups.size(); ++i) {
      const Features& features = groups[i].model->features;
      const double unit = unit_of_weights(features);
      groups[i].scored.truth.for_each(target, [&](size_t /*row*/, double value, double weight) {
        use(i, features.target(target).decoded(value), unit * weight);
      });
    }
  }

  static std::optional<double> mean_by(std::span<const double> weights, std::span<const Metrics> each,
                                       std::optional<double> Metrics::*field) {
    Mean mean;
    for (size_t i = 0; i < each.size(); ++i) mean.add(each[i].*field, weights[i]);
    return mean.value();
  }

  std::vector<double> weights_;
  std::vector<double> rows_;
  Mean variance_;
};

/// An evaluation has only the mean over the targets.
Metrics metrics_for_target(const ScoredGroup& group, size_t target) {
  if (group.scored.truth.targets == 1) return group.evaluation.metrics;
  ScoredRows alone = group.scored;
  for (size_t i = 0; i < alone.truth.weights.size(); ++i) {
    if (i % alone.truth.targets != target) alone.truth.weights[i] = 0;
  }
  return summarize(*group.model, alone, group.evaluation.interval).metrics;
}

std::optional<double> pooled_balance(const Model& whole, std::span<const ScoredGroup> groups, size_t target) {
  Mean predicted;
  Mean actual;
  for (const ScoredGroup& group : groups) {
    const Model* model = group.model;
    const ScoredRows& scored = group.scored;
    const Forecasts forecasts = forecasts_of(*model, scored.mixture);
    const FeatureColumn& column = model->features.target(target);
    const double unit = unit_of_weights(model->features);
    scored.truth.for_each(target, [&](size_t row, double value, double weight) {
      predicted.add(column.decoded(forecasts.mean(row, target)), unit * weight);
      actual.add(column.decoded(value), unit * weight);
    });
  }
  FeatureColumn in_units = whole.features.target(target);
  in_units.scaling = {};
  in_units.logarithmic = false;
  return balance_of(in_units, predicted.value().value_or(0), actual.value().value_or(0));
}

/// For each target of each row, if any group has one.
std::vector<double> pooled_thresholds(std::span<const ScoredGroup> groups) {
  const auto of = [](const ScoredGroup& group) -> const std::vector<double>& {
    return group.scored.thresholds.empty() ? group.model->thresholds : group.scored.thresholds;
  };
  std::vector<double> all;
  if (std::ranges::all_of(groups, &std::vector<double>::empty, of)) return all;
  for (const ScoredGroup& group : groups) {
    const std::vector<double>& own = of(group);
    for (size_t i = 0; i < group.scored.truth.values.size(); ++i)
      all.push_back(own.empty() ? 0.5 : own[i % own.size()]);
  }
  return all;
}

/// Ranks and bins need all rows at once, and probabilities have no scaling.
Metrics ranked_classes(const Model& whole, std::span<const ScoredGroup> groups) {
  const ScoredRows rows = pooled_rows(whole.features, groups);
  return score(whole.features, forecasts_of(whole, rows.mixture, rows.thresholds), rows.truth);
}

/// For each key that `figures` has in every group, the pooled figures.
std::map<int, Metrics> pooled_by_key(const Pool& pool, std::span<const ScoredGroup> groups,
                                     std::map<int, Metrics> Evaluation::*figures) {
  std::map<int, Metrics> all;
  for (const auto& entry : groups.front().evaluation.*figures) {
    const auto each = collect_if<Metrics>(
        groups, [&](const ScoredGroup& group) { return (group.evaluation.*figures).contains(entry.first); },
        [&](const ScoredGroup& group) { return (group.evaluation.*figures).at(entry.first); });
    if (each.size() == groups.size()) all[entry.first] = pool.of(each);
  }
  return all;
}

void add_members(std::span<const ScoredGroup> groups, Evaluation& all) {
  const Pool pool(groups, 0);
  all.members = pooled_by_key(pool, groups, &Evaluation::members);
  all.by_size = pooled_by_key(pool, groups, &Evaluation::by_size);
  spread_over_members(collect<Metrics>(all.members, [](const auto& member) { return member.second; }), all);
}

}  // namespace

ScoredGroup scored_group(const Model& own, ScoredRows scored, Evaluation evaluation) {
  for (const auto& [member, metrics] : scored.scores.members) evaluation.members[own.members[member].id] = metrics;
  scored.scores = {};
  scored.truth.check_cancel = nullptr;
  return {&own, std::move(scored), std::move(evaluation)};
}

Metrics pooled_for_target(const Model& whole, std::span<const ScoredGroup> groups, size_t target) {
  Metrics all = Pool(groups, target).of(collect<Metrics>(groups, [&](const ScoredGroup& group) {
    return metrics_for_target(group, target);
  }));
  if (whole.features.task == Task::regression) all.balance = pooled_balance(whole, groups, target);
  return all;
}

Evaluation pooled_evaluation(const Model& whole, std::span<const ScoredGroup> groups) {
  const size_t targets = whole.features.targets.size();
  Evaluation all{.metrics = mean_of(collect<Metrics>(
                     indices(targets), [&](size_t target) { return pooled_for_target(whole, groups, target); }))};
  if (whole.features.task == Task::classification) {
    const Metrics ranked = ranked_classes(whole, groups);
    for (const MetricField& field : kMetricFields) {
      if (!(all.metrics.*field.value)) all.metrics.*field.value = ranked.*field.value;
    }
  }
  for (const ScoredGroup& group : groups) {
    const Evaluation& own = group.evaluation;
    all.rows += own.rows;
    all.used_for_selection |= own.used_for_selection;
    if (own.interval) all.interval = own.interval;
  }
  all.exact_coverage = all.interval && whole.conformal.exact;
  if (targets == 1) add_members(groups, all);
  return all;
}

Metrics pooled_metrics(const Model& whole, std::span<const ScoredGroup> groups, std::span<const Metrics> each) {
  return whole.features.targets.size() == 1 ? Pool(groups, 0).of(each) : Metrics();
}

ScoredRows pooled_rows(const Features& features, std::span<const ScoredGroup> groups) {
  const Head head(features);
  Truth truth;
  truth.append(features, {}, {});
  for (const ScoredGroup& group : groups) truth.rows += group.scored.truth.rows;
  Mixture mixture = Mixture::compact(head, truth.rows);

  for (size_t first = 0; const ScoredGroup& group : groups) {
    const Model* model = group.model;
    const ScoredRows& scored = group.scored;
    const Forecasts forecasts = forecasts_of(*model, scored.mixture);
    const double unit = unit_of_weights(model->features) / unit_of_weights(features);
    for (size_t i = 0; i < scored.truth.values.size(); ++i) {
      const size_t row = i / head.targets;
      const size_t target = i % head.targets;
      const auto rescaled = [&, own = model->features.target(target).scaling](double value) {
        return static_cast<float>(features.target(target).scaling.apply(own.invert(value)));
      };
      truth.values.push_back(rescaled(scored.truth.values[i]));
      truth.weights.push_back(static_cast<float>(unit * scored.truth.weights[i]));
      if (head.classes == 0)
        mixture.add((first + row) * head.width + target, std::array{rescaled(forecasts.mean(row, target))}, 1);
    }
    if (head.classes > 0) mixture.blend(first * head.width, scored.mixture, 0, scored.truth.rows * head.width, 1);
    first += scored.truth.rows;
  }
  return {std::move(truth), std::move(mixture), {}, pooled_thresholds(groups)};
}

}  // namespace manyfit
