#include "ensemble/explanation/importance.hpp"

#include <algorithm>
#include <cmath>

#include "ensemble/assessment/sample.hpp"
#include "ensemble/prediction/evaluation.hpp"
#include "lib/core/fail.hpp"

namespace manyfit::explanation {
namespace {

/// Several targets may have unlike units, of which the largest would drown the others.
const MetricField& metric_to_shuffle_by(const Features& features) {
  if (features.task == Task::classification || features.targets.size() == 1) return error_metric(features);
  return *std::ranges::find(kMetricFields, &Metrics::r2, &MetricField::value);
}

/// A shuffle, but that a row which would keep its own cells takes those of any other. Among n rows, an importance
/// would otherwise be a part in n too small, which is much in a small group.
auto donors_among(size_t rows, const Random& random, size_t shuffle) {
  const size_t others = std::max<size_t>(rows - 1, 1);
  return [=, order = Permutation(rows, random.draw(Purpose::row_order, shuffle)),
          step = Permutation(others, random.draw(Purpose::holdout, 2 + shuffle))](size_t row) -> size_t {
    return order(row) != row ? order(row) : (row + 1 + step(row % others)) % rows;
  };
}

/// One metric over the rows of all parts.
class PooledScore {
 public:
  void add(const MetricField& metric, const Metrics& metrics, double weight) {
    is_root_ = metric.value == &Metrics::rmse;
    if (const std::optional<double> value = metrics.*metric.value)
      mean_.add(is_root_ ? square(*value) : *value, weight);
  }
  double value() const { return is_root_ ? std::sqrt(mean_.value().value_or(NAN)) : mean_.value().value_or(NAN); }

 private:
  Mean mean_;
  bool is_root_ = false;
};

/// The scores of one pass over the rows.
struct Pass {
  PooledScore ensemble{};
  std::vector<PooledScore> members{};  ///< by Subject::place_of
};

class Shuffler {
 public:
  Shuffler(const Subject& subject, const std::vector<Factor>& factors, size_t shuffles)
      : subject_(subject),
        factors_(factors),
        metric_(metric_to_shuffle_by(subject.model().features)),
        unshuffled_{.members = std::vector<PooledScore>(subject.shares().size())},
        shuffled_(factors.size(), std::vector(shuffles, unshuffled_)) {}

  /// A row takes its cells from any other row of the part, drawn or not, and from the same one for every factor.
  void add(const Part& part, Predictor& predictor, size_t count) {
    const Features& features = part.model->features;
    const Dataset all = part.encoded.dataset();
    const RowSample sample =
        stratified_sample(features, all, row_range(0, all.rows), count, subject_.random(part.group));
    RowCopy copy(part, sample.rows);
    double weight = 0;
    for (size_t i = 0; i < copy.count; ++i) {
      for (float& own :
           std::span(copy.y).subspan(i * copy.y_columns + features.targets.size(), features.targets.size()))
        own *= static_cast<float>(sample.weights[i]);
      weight += sample.weights[i] * part.weights[sample.rows[i]];
    }
    weight *= static_cast<double>(all.rows) / static_cast<double>(copy.count);
    rows_ += copy.count;

    const auto give = [&](const Factor& factor, const auto& donor_of) {
      for (size_t i = 0; i < copy.count; ++i)
        copy.take(i, factor.inputs, all.x + donor_of(sample.rows[i]) * copy.width);
    };
    score(predictor, copy, weight, unshuffled_);
    for (size_t factor = 0; factor < factors_.size(); ++factor) {
      for (size_t shuffle = 0; Pass & pass : shuffled_[factor]) {
        give(factors_[factor], donors_among(all.rows, subject_.random(part.group), shuffle++));
        score(predictor, copy, weight, pass);
      }
      give(factors_[factor], std::identity());
    }
  }

  void report(Explanation& into) const {
    into.metric = metric_.name;
    into.score = unshuffled_.ensemble.value();
    into.importance_rows = rows_;
    if (!std::isfinite(*into.score))
      refuse("These rows have no {}, so there is nothing to compare. Give more rows.", metric_.name);
    for (size_t factor = 0; factor < factors_.size(); ++factor) {
      MemberSpread spread;
      for (size_t member = 0; member < unshuffled_.members.size(); ++member) {
        const double own = worsening(factor, [&](const Pass& pass) { return pass.members[member].value(); });
        if (!std::isnan(own)) spread.add(own, subject_.shares()[member]);
      }
      into.importance.push_back({factors_[factor].name,
                                 worsening(factor, [](const Pass& pass) { return pass.ensemble.value(); }),
                                 spread.std()});
    }
    // A shuffle may leave a network without a number, which is as bad as it gets.
    std::ranges::stable_sort(into.importance, std::greater(),
                             [](const Importance& own) { return std::isnan(own.mean) ? INFINITY : own.mean; });
    if (metric_.value == &Metrics::log_loss) note_overconfidence(into);
  }

 private:
  /// Members that were trained to the end, as some of the tuned recipe's are, are of use only in their mean.
  void note_overconfidence(Explanation& into) const {
    constexpr double kMuchWorse = 1.5;
    Mean alone;
    for (size_t member = 0; member < unshuffled_.members.size(); ++member)
      alone.add(unshuffled_.members[member].value(), subject_.shares()[member]);
    const double ratio = alone.value().value_or(0) / *into.score;
    if (!std::isfinite(ratio) || ratio < kMuchWorse) return;
    into.notes.push_back(
        fmt::format("Alone, a member is overconfident, with {:.1f} times the ensemble's log_loss on average. A shuffle "
                    "costs it more too, so the std of an importance overstates the doubt about the ensemble's.",
                    ratio));
  }

  void score(Predictor& predictor, const RowCopy& copy, double weight, Pass& pass) const {
    subject_.check_cancel();
    const Model& model = predictor.model();
    const ScoredRows scored = score_rows(predictor, copy.dataset(), {static_cast<uint32_t>(copy.count)});
    ErrorSums errors;
    forecasts_of(model, scored.mixture).with_values([&](auto values) {
      errors.add(predictor.head(), values, scored.truth);
    });
    pass.ensemble.add(metric_, errors.metrics(model.features, target_variances(scored.truth)), weight);
    for (const auto& [member, metrics] : scored.scores.members)
      pass.members[subject_.place_of(model.members[member])].add(metric_, metrics, weight);
  }

  double worsening(size_t factor, const auto& score_in) const {
    const double before = score_in(unshuffled_);
    Mean change;
    for (const Pass& pass : shuffled_[factor])
      change.add(metric_.higher_is_better() ? before - score_in(pass) : score_in(pass) - before);
    return *change.value();
  }

  const Subject& subject_;
  const std::vector<Factor>& factors_;
  const MetricField& metric_;
  Pass unshuffled_;
  std::vector<std::vector<Pass>> shuffled_;  ///< [factors][shuffles]
  size_t rows_ = 0;
};

}  // namespace

void measure_importance(const Subject& subject, const std::vector<Factor>& factors, size_t rows, Explanation& into) {
  Shuffler shuffler(subject, factors, into.shuffles);
  subject.for_each_part(
      rows, [&](const Part& part, Predictor& predictor, size_t own) { shuffler.add(part, predictor, own); });
  shuffler.report(into);
}

}  // namespace manyfit::explanation
