#include "ensemble/prediction/evaluation.hpp"

#include <cmath>

#include "lib/core/parallel.hpp"

namespace manyfit {

namespace {

/// Scores the members in pairs, fours, eights and so on as they pass, holding one mean for each size.
class SizeCurve {
 public:
  void add(const Features& features, size_t place, std::span<const float> values, const float* truth) {
    constexpr size_t kMostMembers = 1024;  // the curve has long been flat by then
    if (place >= kMostMembers) return;
    mean_.assign(values.begin(), values.end());
    size_t level = 0;
    for (; (place >> level) % 2 == 1; ++level) {
      for (size_t i = 0; i < mean_.size(); ++i) mean_[i] = (mean_[i] + first_half_[level][i]) / 2;
      errors_[{2 << level, place >> (level + 1)}].add(features, std::span<const float>(mean_), truth);
    }
    first_half_[level].swap(mean_);
  }

  /// By size, and then by the ensemble's number.
  const auto& errors() const { return errors_; }

 private:
  std::vector<float> mean_;
  std::map<size_t, std::vector<float>> first_half_;
  std::map<std::pair<int, size_t>, ErrorSums> errors_;
};

Metrics score(const Model& model, const Mixture& mixture, std::span<const float> truth) {
  const Features& features = model.features;
  ErrorSums errors;
  errors.add(features, std::span(mixture.mean()), truth.data());
  Metrics metrics = errors.metrics(features, target_variances(features, truth));
  if (features.task == Task::regression) {
    metrics.nll = negative_log_likelihood(features, mixture, model.noise, truth);
  } else {
    metrics.auc = area_under_curve(mixture.mean(), truth);
    metrics.ece = expected_calibration_error(mixture.mean(), truth);
  }
  return metrics;
}

}  // namespace

std::vector<float> targets_of(const Dataset& data, Rows rows) {
  const auto targets = static_cast<size_t>(data.targets);
  std::vector<float> y(rows.count * targets);
  for (uint32_t i = 0; i < rows.count; ++i) std::copy_n(data.y + rows[i] * targets, targets, &y[i * targets]);
  return y;
}

Verdicts judge(Predictor& predictor, const Dataset& data, Rows rows) {
  const Model& model = predictor.model();
  const Features& features = model.features;
  const std::vector<size_t>& members = predictor.members();
  const size_t targets = features.targets.size();
  double shares = 0;
  for (const size_t member : members) shares += model.members[member].share;

  Verdicts verdicts{targets_of(data, rows), Mixture(rows.count * features.outputs())};
  const std::vector<float>& y = verdicts.truth;
  std::vector<ErrorSums> errors(members.size());
  SizeCurve curve;
  // Members pass stack after stack, so with several the small ensembles would each be of one shape, unlike the whole.
  const bool one_shape = model.members[members.front()].network == model.members[members.back()].network;
  predictor.run(data.x, rows, [&](const Predictor::Piece& piece) {
    const float* truth = &y[piece.first_row * targets];
    parallel_for(piece.members,
                 [&](size_t i, int /*worker*/) { errors[piece.first_member + i].add(features, piece.of(i), truth); });
    for (size_t i = 0; i < piece.members; ++i) {
      const size_t place = piece.first_member + i;
      verdicts.mixture.add(piece.first_row * piece.outputs, piece.of(i), model.members[members[place]].share / shares);
      if (one_shape) curve.add(features, place, piece.of(i), truth);
    }
  });

  const std::vector<double> variances = target_variances(features, y);
  for (size_t place = 0; place < members.size(); ++place) {
    verdicts.members.emplace_back(members[place], errors[place].metrics(features, variances));
  }
  for (const auto& [ensemble, sums] : curve.errors())
    verdicts.by_size[ensemble.first].push_back(sums.metrics(features, variances));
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

Evaluation summarize(const Model& model, const Verdicts& verdicts) {
  Evaluation evaluation{.rows = verdicts.truth.size() / model.features.targets.size(),
                        .ensemble = score(model, verdicts.mixture, verdicts.truth)};
  for (const MetricField& field : kMetricFields) {
    std::vector<double> values;
    for (const auto& [member, metrics] : verdicts.members) {
      if (const auto value = metrics.*field.value) values.push_back(*value);
    }
    if (values.empty()) continue;
    const Distribution distribution = distribution_of(std::move(values));
    evaluation.over_members[std::string(field.name)] = distribution;
    evaluation.mean_member.*field.value = distribution.mean;
  }
  evaluation.by_size[1] = evaluation.mean_member;
  for (const auto& [size, ensembles] : verdicts.by_size) evaluation.by_size[size] = mean_of(ensembles);
  return evaluation;
}

}  // namespace manyfit
