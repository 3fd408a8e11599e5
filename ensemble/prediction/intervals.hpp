// Split conformal prediction (Papadopoulos et al. 2002; Lei et al. 2018). A row's score says how far off the forecast
// was. A new row's interval or set is all values that would score no worse than most held-out rows did.
#pragma once

#include <vector>

#include "ensemble/model/model.hpp"
#include "ensemble/prediction/forecasts.hpp"
#include "ensemble/tabular/truth.hpp"

namespace manyfit {

/// For each target, the rows' rising scores. The errors are those of `erring`, in units of the spread of `spreading`.
std::vector<std::vector<double>> conformal_scores(const Features& features, const Forecasts& erring,
                                                  const Forecasts& spreading, const Truth& truth);

/// The intervals or sets of one level.
class Intervals {
 public:
  static constexpr double kUsualLevel = 0.9;
  /// Of either side, in spreads. Quantiles that coincide would make any error infinite.
  static constexpr double kLeastReach = 0.01;

  /// Whether enough rows were held out for the level.
  static bool possible(const Conformal& conformal, double level);
  /// Refuses if they are not.
  Intervals(const Conformal& conformal, double level);

  /// The worst score that is still covered.
  double threshold(size_t target) const { return thresholds_[target]; }

  struct Bounds {
    double lower;
    double upper;
  };
  /// In scaled units.
  Bounds bounds(const Forecasts& forecasts, size_t row, size_t target) const;
  /// A set is never empty: it has the likeliest class.
  bool has_class(const Forecasts& forecasts, size_t row, size_t target, size_t label) const;

  /// coverage, and interval_width or set_size. Like the calibration, they count each row once.
  Metrics score(const Features& features, const Forecasts& forecasts, const Truth& truth) const;

 private:
  std::vector<double> thresholds_;  ///< by target
};

}  // namespace manyfit
