#pragma once

#include <span>
#include <vector>

#include "ensemble/prediction/metrics.hpp"
#include "ensemble/prediction/predictor.hpp"

namespace manyfit {

/// What the members said of rows whose targets are known.
struct Verdicts {
  std::vector<float> truth;  ///< [rows, targets]
  Mixture mixture;
  std::vector<std::pair<size_t, Metrics>> members{};  ///< with each one's position in the model
  std::map<int, std::vector<Metrics>> by_size{};      ///< of separate ensembles of 2, 4, 8, ... members
};

std::vector<float> targets_of(const Dataset& data, Rows rows);

/// The predictor's members judge all rows, mixed in proportion to their shares.
Verdicts judge(Predictor& predictor, const Dataset& data, Rows rows);

/// The standard deviation of the mixture's residuals, for Model::noise.
std::vector<double> residual_noise(const Features& features, const Verdicts& verdicts);

/// All but each member's own scores.
Evaluation summarize(const Model& model, const Verdicts& verdicts);

}  // namespace manyfit
