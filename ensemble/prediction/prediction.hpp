// Predictions in the user's units.
#pragma once

#include <manyfit/results.hpp>

#include "ensemble/prediction/intervals.hpp"
#include "ensemble/prediction/mixture.hpp"
#include "ensemble/prediction/predictor.hpp"

namespace manyfit {

/// What a prediction has on request.
struct Extras {
  std::optional<Intervals> intervals{};
  bool per_member = false;
  bool logits = false;
  bool all_members = false;
  std::vector<double> thresholds{};  ///< in place of the model's
};

/// Without any extras.
Prediction to_prediction(const Model& model, const Mixture& mixture, std::span<const double> thresholds = {});

/// Of `count` rows of the data, from `first`.
Prediction predict_rows(Predictor& predictor, Dataset data, size_t first, size_t count, const Extras& extras);

/// With a row for each of these rows of the table.
Prediction out_of_fold_prediction(const Model& model, RowRange rows);

/// The levels as their user wrote them.
std::vector<double> quantile_levels(const Objective& objective);

}  // namespace manyfit
