#pragma once

#include <span>
#include <vector>

#include "ensemble/prediction/metrics.hpp"
#include "ensemble/prediction/predictor.hpp"

namespace manyfit {

/// What the members said of rows whose targets are known.
struct Verdicts {
  Truth truth;
  Mixture mixture;
  std::vector<std::pair<size_t, Metrics>> members{};  ///< with each one's position in the model
  std::map<int, std::vector<Metrics>> by_size{};      ///< of separate ensembles of 2, 4, 8, ... members
};

/// The predictor's members judge all rows, mixed in proportion to their shares.
Verdicts judge(Predictor& predictor, const Dataset& data, Rows rows);

Forecasts forecasts_of(const Model& model, const Mixture& mixture);

/// All but each member's own scores. With a level, also those of its intervals.
Evaluation summarize(const Model& model, const Verdicts& verdicts, std::optional<double> interval = {});

/// The usual level, if the model can give its intervals.
std::optional<double> usual_interval(const Model& model);

}  // namespace manyfit
