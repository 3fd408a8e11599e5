#include "ensemble/assessment/diagnose.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "ensemble/prediction/metrics.hpp"
#include "ensemble/prediction/prediction.hpp"
#include "ensemble/prediction/probability_scores.hpp"
#include "lib/core/vectors.hpp"
#include "lib/math/statistics.hpp"

namespace manyfit {
namespace {

/// The same with each target's weights averaging 1, so that their sums read as rows. What a network could not predict
/// counts for nothing.
Truth in_rows(Truth truth, const Forecasts& forecasts) {
  const size_t each = forecasts.head().means / truth.targets;
  for (size_t target = 0; target < truth.targets; ++target) {
    Mean weights;
    truth.for_each(target, [&](size_t /*row*/, double /*value*/, double weight) { weights.add(weight); });
    const double unit = weights.value().value_or(1);
    for (size_t row = 0; row < truth.rows; ++row) {
      float& weight = truth.weights[row * truth.targets + target];
      weight = std::isfinite(forecasts.mean(row, target * each)) ? static_cast<float>(weight / unit) : 0;
    }
  }
  return truth;
}

void add(Outcome& sums, double claimed, double observed, double rows) {
  sums = {sums.claimed + rows * claimed, sums.observed + rows * observed, sums.rows + rows};
}

/// From sums to means, without the empty bins.
std::vector<Outcome> averaged(std::vector<Outcome> bins) {
  std::erase_if(bins, [](const Outcome& bin) { return bin.rows == 0; });
  for (Outcome& bin : bins) bin = {bin.claimed / bin.rows, bin.observed / bin.rows, bin.rows};
  return bins;
}

std::vector<Outcome> calibration_of(const Forecasts& forecasts, const Truth& truth) {
  constexpr size_t kIntervalLevels = 19;
  const Head& head = forecasts.head();
  const std::vector<double> levels = quantile_levels(head.objective);
  std::vector<Outcome> bins(head.classes > 0 ? kProbabilityBins : levels.empty() ? kIntervalLevels : levels.size());
  for (size_t target = 0; target < truth.targets; ++target) {
    truth.for_each(target, [&](size_t row, double value, double weight) {
      if (head.classes > 0) {
        const size_t label = head.classes == 2 ? 1 : forecasts.likeliest(row, target);
        const double chance = forecasts.probability(row, target, label);
        add(bins[probability_bin(chance)], chance, label == static_cast<size_t>(value) ? 1 : 0, weight);
      } else if (!levels.empty()) {
        for (size_t i = 0; i < bins.size(); ++i)
          add(bins[i], levels[i], value <= forecasts.quantiles(row, target)[i] ? 1 : 0, weight);
      } else {
        const double z = std::abs(value - forecasts.mean(row, target)) / forecasts.std(row, target);
        const double reaching = std::erf(z / std::numbers::sqrt2);  // the level of the narrowest that holds the value
        for (size_t i = 0; i < bins.size(); ++i) {
          const double level = static_cast<double>(i + 1) / (kIntervalLevels + 1);
          add(bins[i], level, reaching < level ? 1 : 0, weight);
        }
      }
    });
  }
  return averaged(std::move(bins));
}

/// Ends that a few wild values cannot stretch, a little beyond the others.
std::pair<double, double> range_of(std::vector<double> values) {
  constexpr size_t kValuesPerOutlier = 1000;
  constexpr double kMargin = 0.03;
  const auto nth = [&](size_t place) {
    std::ranges::nth_element(values, values.begin() + static_cast<ptrdiff_t>(place));
    return values[place];
  };
  const size_t cut = values.size() / kValuesPerOutlier;
  const double low = nth(cut);
  const double high = nth(values.size() - 1 - cut);
  const double margin = high > low ? kMargin * (high - low) : std::max(1.0, std::abs(low));
  return {low - margin, high + margin};
}

std::vector<Outcome> trend_of(std::vector<Outcome> pairs) {
  constexpr size_t kMostGroups = 12;
  constexpr size_t kLeastRows = 20;
  std::ranges::stable_sort(pairs, {}, &Outcome::claimed);
  std::vector<Outcome> groups(std::min(kMostGroups, pairs.size() / kLeastRows));
  for (size_t i = 0; groups.size() > 1 && i < pairs.size(); ++i)
    add(groups[i * groups.size() / pairs.size()], pairs[i].claimed, pairs[i].observed, pairs[i].rows);
  return averaged(std::move(groups));
}

FitGrid fit_of(const Forecasts& forecasts, const Truth& truth, size_t target, const FeatureColumn& column) {
  constexpr size_t kSide = FitGrid::kSide;
  constexpr size_t kMostSortedRows = 1 << 16;
  const size_t stride = 1 + truth.rows / kMostSortedRows;
  const auto predicted = [&](size_t row) { return column.decoded(forecasts.mean(row, target)); };
  std::vector<Outcome> pairs;
  std::vector<double> values;
  size_t seen = 0;
  truth.for_each(target, [&](size_t row, double value, double weight) {
    if (seen++ % stride != 0) return;
    pairs.push_back({predicted(row), column.decoded(value), weight});
    values.insert(values.end(), {pairs.back().claimed, pairs.back().observed});
  });
  if (pairs.empty()) return {};
  const auto [low, high] = range_of(std::move(values));
  if (!std::isfinite(high - low)) return {};

  FitGrid fit{low, high};
  std::vector<double> counts(kSide * kSide);
  const auto place = [&fit](double value) { return std::floor((value - fit.low) / (fit.high - fit.low) * kSide); };
  truth.for_each(target, [&](size_t row, double value, double weight) {
    const double x = place(predicted(row));
    const double y = place(column.decoded(value));
    const bool inside = std::min(x, y) >= 0 && std::max(x, y) < kSide;
    (inside ? counts[static_cast<size_t>(x * kSide + y)] : fit.rows_outside) += weight;
  });
  for (size_t cell = 0; cell < counts.size(); ++cell) {
    if (counts[cell] > 0) fit.cells.push_back({cell / kSide, cell % kSide, counts[cell]});
  }
  fit.trend = trend_of(std::move(pairs));
  std::erase_if(fit.trend, [](const Outcome& group) { return !std::isfinite(group.claimed + group.observed); });
  return fit;
}

TargetScore score_of(const Forecasts& forecasts, const Truth& truth, size_t target, double unit, double variance) {
  Mean squared;
  truth.for_each(target, [&](size_t row, double value, double weight) {
    squared.add(square(truth.linear(target, value) - truth.linear(target, forecasts.mean(row, target))), weight);
  });
  const std::optional<double> error = squared.value();
  if (!error) return {};
  return {unit * std::sqrt(*error), variance > 0 ? std::optional(1 - *error / variance) : std::nullopt};
}

std::vector<ClassTally> tallies_of(const Forecasts& forecasts, const Truth& truth, size_t target) {
  std::vector<ClassTally> tallies(forecasts.head().classes);
  truth.for_each(target, [&](size_t row, double value, double weight) {
    tally(tallies, static_cast<size_t>(value), forecasts.predicted_class(row, target), weight);
  });
  return tallies;
}

Confusion confusion_of(const Forecasts& forecasts, const Truth& truth, const std::vector<ClassTally>& tallies) {
  std::vector<size_t> shown = indices(tallies.size());
  const size_t side = std::min(shown.size(), Confusion::kMostClasses);
  if (shown.size() > side) {
    std::ranges::stable_sort(shown, std::greater(), [&](size_t label) { return tallies[label].actual; });
    shown.resize(side - 1);
    std::ranges::sort(shown);
  }
  Confusion confusion{shown, std::vector(side, std::vector<double>(side))};
  const auto place = [&](size_t label) { return std::ranges::find(shown, label) - shown.begin(); };
  truth.for_each(0, [&](size_t row, double label, double weight) {
    confusion.rows[place(static_cast<size_t>(label))][place(forecasts.predicted_class(row, 0))] += weight;
  });
  return confusion;
}

/// Rows of equal probability stay together.
GainCurve gains_of(const Forecasts& forecasts, const Truth& truth, size_t output) {
  constexpr double kSteps = 40;  // of the rows, and as many of the hits
  const size_t classes = forecasts.head().classes;
  struct Row {
    float probability, weight, hit;
  };
  std::vector<Row> rows;
  GainCurve::Cut all;
  truth.for_each(output / classes, [&](size_t row, double label, double weight) {
    const double hit = static_cast<size_t>(label) == output % classes ? weight : 0;
    rows.push_back(
        {static_cast<float>(forecasts.mean(row, output)), static_cast<float>(weight), static_cast<float>(hit)});
    all = {0, all.rows + weight, all.hits + hit};
  });
  std::ranges::stable_sort(rows, std::greater(), &Row::probability);

  GainCurve curve{output};
  GainCurve::Cut cut;
  GainCurve::Cut kept;
  for (const Row& row : rows) {
    cut = {row.probability, cut.rows + row.weight, cut.hits + row.hit};
    const bool is_due = cut.rows - kept.rows >= all.rows / kSteps || cut.hits - kept.hits >= all.hits / kSteps;
    if (&row == &rows.back() || (is_due && (&row + 1)->probability != row.probability))
      curve.cuts.push_back(kept = cut);
  }
  return curve;
}

/// The second of two classes, unless the first is the rare one. Of more, or of several targets, the rarest that have
/// enough rows for a curve.
std::vector<size_t> outputs_to_rank(const std::vector<ClassTally>& tallies, size_t targets) {
  constexpr double kEnoughRows = 10;
  constexpr double kRare = 3;
  std::vector<size_t> shown = indices_where(tallies.size(), [&](size_t i) { return tallies[i].actual > 0; });
  if (targets == 1 && tallies.size() == 2) {
    if (shown.size() < 2) return {};
    return {kRare * tallies[0].actual < tallies[1].actual ? 0U : 1U};
  }
  std::ranges::stable_sort(shown, {}, [&](size_t i) {
    const double rows = tallies[i].actual;
    return rows >= kEnoughRows ? std::pair(0, rows) : std::pair(1, -rows);
  });
  shown.resize(std::min(shown.size(), GainCurve::kMostCurves));
  return collect<size_t>(shown, [&](size_t i) { return targets > 1 ? 2 * i + 1 : i; });
}

}  // namespace

Diagnostics diagnose(const Features& features, const Forecasts& forecasts, const Truth& truth) {
  const Truth rows = in_rows(truth, forecasts);
  Diagnostics diagnostics{.calibration = calibration_of(forecasts, rows)};
  if (features.task == Task::regression) {
    const std::vector<double> variances = target_variances(rows);
    for (size_t target = 0; target < rows.targets; ++target) {
      const FeatureColumn& column = features.target(target);
      diagnostics.target_scores.push_back(
          score_of(forecasts, rows, target, column.linear_scaling().scale, variances[target]));
      if (target < FitGrid::kMostTargets) diagnostics.fits.push_back(fit_of(forecasts, rows, target, column));
    }
  } else if (rows.targets == 1) {
    diagnostics.tallies = tallies_of(forecasts, rows, 0);
    diagnostics.confusion = confusion_of(forecasts, rows, diagnostics.tallies);
  } else {
    for (size_t target = 0; target < rows.targets; ++target)
      diagnostics.tallies.push_back(tallies_of(forecasts, rows, target).back());
  }
  for (const size_t output : outputs_to_rank(diagnostics.tallies, rows.targets))
    diagnostics.gains.push_back(gains_of(forecasts, rows, output));
  return diagnostics;
}

}  // namespace manyfit
