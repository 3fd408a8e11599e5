#include "ensemble/prediction/evaluation.hpp"

#include <array>

#include "ensemble/prediction/intervals.hpp"
#include "lib/core/parallel.hpp"

namespace manyfit {

namespace {

/// Scores the members in pairs, fours, eights and so on as they pass, holding one mean for each size.
class SizeCurve {
 public:
  void add(const Head& head, size_t place, std::span<const float> values, const Truth& truth, size_t first_row) {
    constexpr size_t kMostMembers = 1024;  // the curve has long been flat by then
    if (place >= kMostMembers) return;
    mean_.assign(values.begin(), values.end());
    size_t level = 0;
    for (; (place >> level) % 2 == 1; ++level) {
      for (size_t i = 0; i < mean_.size(); ++i) mean_[i] = (mean_[i] + first_half_[level][i]) / 2;
      errors_[{2 << level, place >> (level + 1)}].add(head, std::span<const float>(mean_), truth, first_row);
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

}  // namespace

void score_pieces(const Model& model, std::span<const size_t> members, const Truth& truth,
                  const std::function<void(const Predictor::Take&)>& run,
                  const std::function<void(size_t, size_t, const Mixture&)>& mixed, MemberScores& scores,
                  std::span<const double> thresholds) {
  const Features& features = model.features;
  const Head head(features, thresholds.empty() ? model.thresholds : thresholds);
  double shares = 0;

  std::vector<ErrorSums> errors(members.size());
  SizeCurve curve;
  Mixture block(head, 0);
  // Members pass stack after stack, so with several the small ensembles would each be of one shape, unlike the whole.
  const bool one_shape = model.members[members.front()].network == model.members[members.back()].network;
  run([&](const Predictor::Piece& piece) {
    if (truth.check_cancel) truth.check_cancel();
    const auto share_of = [&](size_t member) { return model.members[member].share_in(piece.half); };
    if (piece.first_member == 0) {
      block = Mixture(head, piece.rows);
      shares = 0;
      for (const size_t member : members) shares += share_of(member);
    }
    parallel_for(piece.members, [&](size_t i, int /*worker*/) {
      errors[piece.first_member + i].add(head, piece.of(i), truth, piece.first_row);
    });
    for (size_t i = 0; i < piece.members; ++i) {
      const size_t place = piece.first_member + i;
      block.add(0, piece.of(i), share_of(members[place]) / shares);
      if (one_shape) curve.add(head, place, piece.of(i), truth, piece.first_row);
    }
    if (piece.first_member + piece.members == members.size()) mixed(piece.first_row, piece.rows, block);
  });

  const std::vector<double> variances = target_variances(truth);
  for (size_t place = 0; place < members.size(); ++place)
    scores.members.emplace_back(members[place], errors[place].metrics(features, variances));
  for (const auto& [ensemble, sums] : curve.errors())
    scores.by_size[ensemble.first].push_back(sums.metrics(features, variances));
}

ScoredRows score_rows(Predictor& predictor, const Dataset& data, Rows rows, const CancelCheck& check_cancel,
                      std::span<const double> thresholds) {
  const Model& model = predictor.model();
  const size_t width = predictor.head().width;
  ScoredRows scored{Truth(model.features, data, rows, check_cancel), Mixture::compact(predictor.head(), rows.count)};
  scored.thresholds.assign(thresholds.begin(), thresholds.end());
  score_pieces(
      model, predictor.members(), scored.truth, [&](const Predictor::Take& take) { predictor.run(data, rows, take); },
      [&](size_t first_row, size_t count, const Mixture& block) {
        scored.mixture.blend(first_row * width, block, 0, count * width, 1);
      },
      scored.scores, thresholds);
  return scored;
}

Forecasts forecasts_of(const Model& model, const Mixture& mixture, std::span<const double> thresholds) {
  return {Head(model.features, thresholds.empty() ? model.thresholds : thresholds), mixture, model.noise};
}

std::optional<double> usual_interval(const Model& model) {
  return Intervals::possible(model.conformal, Intervals::kUsualLevel) ? std::optional(Intervals::kUsualLevel)
                                                                      : std::nullopt;
}

void spread_over_members(std::span<const Metrics> members, Evaluation& evaluation) {
  for (const MetricField& field : kMetricFields) {
    std::vector<double> values;
    for (const Metrics& metrics : members) {
      if (const auto value = metrics.*field.value) values.push_back(*value);
    }
    if (values.empty()) continue;
    const Distribution distribution = distribution_of(std::move(values));
    evaluation.over_members[std::string(field.name)] = distribution;
    evaluation.mean_member.*field.value = distribution.mean;
  }
  evaluation.by_size[1] = evaluation.mean_member;
}

Evaluation summarize(const Model& model, const ScoredRows& scored, std::optional<double> interval) {
  const Forecasts forecasts = forecasts_of(model, scored.mixture, scored.thresholds);
  Evaluation evaluation{
      .rows = scored.truth.rows, .interval = interval, .metrics = score(model.features, forecasts, scored.truth)};
  if (interval) {
    const Metrics of_intervals = Intervals(model.conformal, *interval).score(model.features, forecasts, scored.truth);
    evaluation.metrics = mean_of(std::array{evaluation.metrics, of_intervals});
    evaluation.exact_coverage = model.conformal.exact;
  }
  spread_over_members(collect<Metrics>(scored.scores.members, [](const auto& member) { return member.second; }),
                      evaluation);
  for (const auto& [size, ensembles] : scored.scores.by_size) evaluation.by_size[size] = mean_of(ensembles);
  return evaluation;
}

}  // namespace manyfit
