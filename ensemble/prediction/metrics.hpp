// Scores of forecasts. Forecasts and truth come in as the network sees them; scores go out in the target's units.
#pragma once

#include <span>
#include <vector>

#include <manyfit/results.hpp>

#include "ensemble/model/diagnostics.hpp"
#include "ensemble/options/metric_names.hpp"
#include "ensemble/prediction/forecasts.hpp"
#include "ensemble/tabular/truth.hpp"

namespace manyfit {

/// The sums behind the metrics that can be taken a few rows at a time.
class ErrorSums {
 public:
  /// `forecasts` are those of the truth's rows from `first_row` on.
  template <class T>
  void add(const Head& head, std::span<const T> forecasts, const Truth& truth, size_t first_row = 0);

  /// rmse, mae, r2, balance and the loss's own; or log_loss and those of `label_scores`. `variances` are those of the
  /// true targets.
  Metrics metrics(const Features& features, std::span<const double> variances) const;

 private:
  struct Sums {
    double weight = 0;
    double squared = 0;
    double absolute = 0;
    double own = 0;  ///< pinball, deviance or log_loss
    double predicted = 0;
    double actual = 0;
  };
  std::vector<Sums> targets_;
  std::vector<ClassTally> tallies_;  ///< for each class of each target
};

/// accuracy, f1 and balanced_accuracy, from the tallies of one target's classes. As in scikit-learn, a class that no
/// row has counts for f1 only if it is predicted, and never for balanced_accuracy.
Metrics label_scores(std::span<const ClassTally> tallies);

/// From scaled means. A ratio of totals says nothing of a target whose two signs cancel.
std::optional<double> balance_of(const FeatureColumn& target, double predicted, double actual);

/// In the units of Truth::linear.
std::vector<double> target_variances(const Truth& truth);

/// For Model::noise: what makes the noise's variance add up to the squared errors. The Gaussian loss has learned it,
/// and a robust loss passes over the outliers.
std::vector<double> fit_noise(const Forecasts& forecasts, const Truth& truth);

/// All but those of intervals.
Metrics score(const Features& features, const Forecasts& forecasts, const Truth& truth);

/// One metric of forecasts without disagreement, whose noise and any thresholds are fitted on these rows. NaN if it
/// cannot be had.
double score_by(const MetricField& metric, const Features& features, std::span<const double> values,
                const Truth& truth);

/// The loss that training lowers, of one target's forecast, in scaled units.
double loss_of_forecast(const Head& head, const double* forecast, size_t target, double value);

/// Of pairs of a value and its weight; 0 if there are none.
double weighted_quantile(std::vector<std::pair<double, double>> values, double level);

/// There must be a value.
Distribution distribution_of(std::vector<double> values);

/// Each figure's mean over those that have it.
Metrics mean_of(std::span<const Metrics> all);

}  // namespace manyfit
