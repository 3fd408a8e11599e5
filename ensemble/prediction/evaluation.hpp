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
  std::vector<Metrics> members;  ///< by position in the model; empty metrics for those that did not predict
};

/// All members with a share judge all rows.
Verdicts judge(Predictor& predictor, const float* x, std::span<const float> y);

/// The standard deviation of the mixture's residuals, for Model::noise.
std::vector<double> residual_noise(const Features& features, const Verdicts& verdicts);

/// Every metric of the mixture, with the given noise.
Metrics score(const Features& features, const Mixture& mixture, std::span<const double> noise,
              std::span<const float> truth);

/// The ensemble's scores and its mean member's, without each member's own.
Evaluation summarize(const Model& model, const Verdicts& verdicts);

}  // namespace manyfit
