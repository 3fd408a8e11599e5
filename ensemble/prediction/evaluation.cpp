#include "ensemble/prediction/evaluation.hpp"

#include <cmath>

#include "lib/core/parallel.hpp"

namespace manyfit {

Verdicts judge(Predictor& predictor, const float* x, std::span<const float> y) {
  const Model& model = predictor.model();
  const Features& features = model.features;
  const size_t targets = features.targets.size();
  const size_t rows = y.size() / targets;
  Verdicts verdicts{{y.begin(), y.end()}, Mixture(rows * features.outputs()), {}};

  std::vector<ErrorSums> errors(model.members.size());
  predictor.run(x, rows, [&](const Predictor::Piece& piece) {
    parallel_for(piece.members.size(), [&](size_t i, int /*worker*/) {
      errors[piece.members[i]].add(features, piece.of(i), &y[piece.first_row * targets]);
    });
    for (size_t i = 0; i < piece.members.size(); ++i) {
      verdicts.mixture.add(piece.first_row * piece.outputs, piece.of(i), model.members[piece.members[i]].share);
    }
  });

  const std::vector<double> variances = target_variances(features, y);
  verdicts.members.resize(model.members.size());
  for (size_t i = 0; i < model.members.size(); ++i) {
    if (model.members[i].share > 0) verdicts.members[i] = errors[i].metrics(features, variances);
  }
  return verdicts;
}

std::vector<double> residual_noise(const Features& features, const Verdicts& verdicts) {
  constexpr double kLeastNoise = 1e-6;  // a spread of zero would make the likelihood infinite
  if (features.task != Task::regression) return {};
  ErrorSums errors;
  errors.add(features, std::span(verdicts.mixture.mean()), verdicts.truth.data());
  std::vector<double> noise(features.outputs());
  for (size_t target = 0; target < noise.size(); ++target) {
    noise[target] = std::fmax(std::sqrt(errors.mean_squared_error(target)), kLeastNoise);
  }
  return noise;
}

Metrics score(const Features& features, const Mixture& mixture, std::span<const double> noise,
              std::span<const float> truth) {
  ErrorSums errors;
  errors.add(features, std::span(mixture.mean()), truth.data());
  Metrics metrics = errors.metrics(features, target_variances(features, truth));
  if (features.task == Task::regression) {
    metrics.nll = negative_log_likelihood(features, mixture, noise, truth);
  } else {
    metrics.auc = area_under_curve(mixture.mean(), truth);
    metrics.ece = expected_calibration_error(mixture.mean(), truth);
  }
  return metrics;
}

Evaluation summarize(const Model& model, const Verdicts& verdicts) {
  return {.rows = verdicts.truth.size() / model.features.targets.size(),
          .ensemble = score(model.features, verdicts.mixture, model.noise, verdicts.truth),
          .mean_member = mean_of(verdicts.members)};
}

}  // namespace manyfit
