// How the ensemble did on its most honest rows, in bins: what a report needs beyond the metrics. No row is kept.
// "Rows" here are weighted, with weights that average 1.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include <manyfit/results.hpp>

#include "ensemble/options/metric_names.hpp"
#include "ensemble/tabular/features/features.hpp"

namespace manyfit {

/// What the ensemble said of some rows, and what was true of them.
struct Outcome {
  double claimed = 0;
  double observed = 0;
  double rows = 0;
};

/// Predicted against actual values of one target, in its units, counted on a square grid.
struct FitGrid {
  static constexpr size_t kSide = 48;
  static constexpr size_t kMostTargets = 6;

  struct Cell {
    size_t predicted = 0;
    size_t actual = 0;
    double rows = 0;
  };

  double low = 0;
  double high = 1;
  std::vector<Cell> cells{};     ///< those with rows
  double rows_outside = 0;       ///< the grid leaves out the far tails
  std::vector<Outcome> trend{};  ///< the mean prediction and value of equally large groups, by rising prediction
};

struct TargetScore {
  std::optional<double> rmse{}, r2{};
};

/// The rows that have a class, that were given it, and both.
struct ClassTally {
  double actual = 0;
  double predicted = 0;
  double correct = 0;
};

/// Counts a row of the class `label` that was given the class `guess`.
inline void tally(std::span<ClassTally> tallies, size_t label, size_t guess, double weight) {
  tallies[label].actual += weight;
  tallies[guess].predicted += weight;
  tallies[label].correct += guess == label ? weight : 0;
}

struct Confusion {
  static constexpr size_t kMostClasses = 10;

  /// Rising. If there are more than fit, these are the commonest, and a last row and column take all the others.
  std::vector<size_t> classes{};
  std::vector<std::vector<double>> rows{};  ///< [actual][predicted]
};

/// How many rows of a class are found, as rows are taken by falling probability of it.
struct GainCurve {
  static constexpr size_t kMostCurves = 3;

  struct Cut {
    double threshold = 0;
    double rows = 0;  ///< with at least that probability
    double hits = 0;  ///< those of them that have the class
  };

  size_t output = 0;        ///< the class, counting on through the targets
  std::vector<Cut> cuts{};  ///< the last has all rows
};

/// The mean prediction and value, per unit of any exposure, of rows that are alike. Here `rows` is their fraction.
struct Bin {
  /// Their mean number or date, or their category's position, where one past the last is all others. NaN if missing.
  double value = 0;
  Outcome outcome{};
};

/// Actual against predicted along one feature.
struct Profile {
  static constexpr size_t kMostFeatures = 8;

  size_t column = 0;
  std::vector<Bin> bins{};
};

struct LinearBaseline {
  std::optional<Metrics> metrics{};
  double penalty = 0;
  std::string note{};  ///< why it has no metrics, or that it learned from a sample
};

struct Diagnostics {
  std::string scored_on{};  ///< the key of those rows in the model's metrics
  /// Of predicting the training rows' mean, quantiles or class frequencies for every row.
  Metrics baseline{};
  LinearBaseline linear{};
  /// Over all targets: quantile levels and the fraction of values below; the levels of central intervals and their
  /// coverage; or bins of probability, of the second of two classes or else of the likeliest, and how often it is true.
  std::vector<Outcome> calibration{};
  size_t profiled = 0;              ///< the first target, or one of its classes
  std::vector<Profile> profiles{};  ///< of that output, along the features over which its prediction varies most

  // Regression.
  std::vector<Bin> lift{};  ///< of the first target, by rising prediction
  std::vector<TargetScore> target_scores{};
  std::vector<FitGrid> fits{};  ///< of the first targets

  // Classification.
  std::vector<ClassTally> tallies{};  ///< for each class or, with several targets, for the second class of each
  Confusion confusion{};              ///< of a single target
  std::vector<GainCurve> gains{};
};

/// What the loss aims at, among the metrics that each member has.
const MetricField& error_metric(const Features& features);

/// The baselines beside the `ensemble`'s metrics on the same rows.
Baselines compare_with_baselines(const Features& features, const Metrics& ensemble, const Diagnostics& diagnostics);

/// Without `target_scores` and `tallies`, which the model file keeps as tensors.
nlohmann::json diagnostics_to_json(const Diagnostics& diagnostics);
/// Refuses whatever does not fit the targets.
Diagnostics diagnostics_from_json(const nlohmann::json& json, const Features& features);

}  // namespace manyfit
