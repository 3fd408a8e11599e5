// The boxes of the report. One that does not apply to a model is empty.
#pragma once

#include <manyfit/explain.hpp>

#include "ensemble/export/pages/html.hpp"
#include "ensemble/model/model.hpp"
#include "ensemble/options/metric_names.hpp"

namespace manyfit::pages {

// These need a model with diagnostics.
Html headline_card(const Model& model);
Html size_card(const Model& model);
Html metrics_card(const Model& model);
Html calibration_card(const Model& model);
/// Predicted against actual, or the confusion matrix.
Html fit_card(const Model& model);
/// For each of several targets, or of many classes.
Html breakdown_card(const Model& model);
Html precision_card(const Model& model);
Html lift_card(const Model& model);
Html profiles_card(const Model& model);

Html importance_card(const Explanation& explanation);
Html dependence_card(const Model& model, const Explanation& explanation);

Html groups_card(const Model& model);
Html curves_card(const Model& model);
Html leaderboard_card(const Model& model);
Html settings_card(const Model& model);

/// "sold = yes", for a class that is counted on through the targets.
Html class_called(const Features& features, size_t output);
/// "mean price", "fraction with sold = yes".
Html profiled_output(const Model& model);
/// A sentence for plots of means, if the model aims at something else.
Html remark_on_medians(const Features& features);

/// "160 test rows", for the rows with this key in the model's metrics.
std::string rows_of(const Model& model, const std::string& key);
/// Those that have a share in the prediction.
size_t predicting_members(const Model& model);

}  // namespace manyfit::pages
