#include "ensemble/prediction/prediction.hpp"

#include <algorithm>
#include <cmath>

#include "ensemble/prediction/by_blocks.hpp"
#include "ensemble/prediction/evaluation.hpp"
#include "ensemble/prediction/groups/prediction_rows.hpp"
#include "lib/core/fail.hpp"
#include "lib/core/vectors.hpp"

namespace manyfit {
namespace {

void add_classes(const Forecasts& forecasts, size_t row, size_t target, Prediction& prediction) {
  double entropy = 0;
  for (size_t label = 0; label < forecasts.head().classes; ++label) {
    const double probability = forecasts.probability(row, target, label);
    prediction.mean.push_back(probability);
    entropy -= probability > 0 ? probability * std::log(probability) : 0;
  }
  prediction.label.push_back(
      static_cast<int>(target * forecasts.head().classes + forecasts.predicted_class(row, target)));
  prediction.entropy.push_back(std::max(entropy, 0.0));
  prediction.mutual_information.push_back(std::max(entropy - forecasts.scatter(row, target), 0.0));
}

/// Standard deviations in the target's units.
struct Spread {
  double whole;
  double model;
  double noise;
};

Spread spread_of(const Forecasts& forecasts, size_t row, size_t target, const FeatureColumn& column) {
  const double unit = column.scaling.scale;
  const double model = forecasts.model_variance(row, target);
  const double noise = forecasts.noise_variance(row, target);
  if (!column.logarithmic) return {unit * forecasts.std(row, target), unit * std::sqrt(model), unit * std::sqrt(noise)};
  // A lognormal's variance, parted by the law of total variance.
  const double of_model = unit * unit * model;
  const double of_noise = unit * unit * noise;
  const double mean = column.decoded(forecasts.mean(row, target)) * std::exp((of_model + of_noise) / 2);
  return {mean * std::sqrt(std::expm1(of_model + of_noise)), mean * std::sqrt(std::expm1(of_model)),
          mean * std::sqrt(std::exp(of_model) * std::expm1(of_noise))};
}

void add_value(const Forecasts& forecasts, size_t row, size_t target, const FeatureColumn& column,
               Prediction& prediction) {
  const Spread spread = spread_of(forecasts, row, target, column);
  prediction.mean.push_back(column.decoded(forecasts.mean(row, target)));
  prediction.std.push_back(spread.whole);
  prediction.std_model.push_back(spread.model);
  prediction.std_noise.push_back(spread.noise);
  for (const double quantile : forecasts.quantiles(row, target))
    prediction.quantiles.push_back(column.decoded(quantile));
}

/// Puts one member's forecasts in the place that starts at `first_row` of the per-member rows.
void add_member(const Model& model, const Head& head, std::span<const float> values, size_t first_row,
                Prediction& prediction) {
  const std::vector<double> wide(values.begin(), values.end());
  const Forecasts own(head, wide, model.noise);
  for (size_t row = 0, cell = first_row * head.means; row < own.rows(); ++row) {
    for (size_t output = 0; output < head.means; ++output, ++cell) {
      if (head.classes > 0) {
        prediction.per_member[cell] = own.mean(row, output);
        continue;
      }
      const FeatureColumn& column = model.features.target(output);
      prediction.per_member[cell] = column.decoded(own.mean(row, output));
      prediction.per_member_std[cell] = spread_of(own, row, output, column).noise;
    }
  }
}

/// The same with its logits, from its network's outputs.
void add_logits(const Predictor& predictor, std::span<const float> outputs, size_t first_row, Prediction& prediction) {
  const size_t width = predictor.model().features.outputs();
  std::vector<float> logits(predictor.head().means);
  for (size_t row = 0; row < outputs.size() / width; ++row) {
    predictor.head().logits(&outputs[row * width], predictor.tempering(), logits.data());
    std::ranges::copy(logits, &prediction.per_member[(first_row + row) * logits.size()]);
  }
}

void add_intervals(const Features& features, const Forecasts& forecasts, const Intervals& intervals,
                   Prediction& prediction) {
  const Head& head = forecasts.head();
  for (size_t row = 0; row < prediction.rows; ++row) {
    for (size_t target = 0; target < head.targets; ++target) {
      for (size_t label = 0; label < head.classes; ++label) {
        prediction.in_set.push_back(intervals.has_class(forecasts, row, target, label) ? 1 : 0);
      }
      if (head.classes > 0) continue;
      const auto [lower, upper] = intervals.bounds(forecasts, row, target);
      prediction.lower.push_back(features.target(target).decoded(lower));
      prediction.upper.push_back(features.target(target).decoded(upper));
    }
  }
}

}  // namespace

Prediction to_prediction(const Model& model, const Mixture& mixture, std::span<const double> thresholds) {
  const Features& features = model.features;
  const Forecasts forecasts = forecasts_of(model, mixture, thresholds);
  const bool classes = features.task == Task::classification;
  Prediction prediction{.rows = forecasts.rows(), .quantile_levels = quantile_levels(features.objective)};
  if (!classes) prediction.outputs = features.target_names();
  for (size_t target = 0; target < features.targets.size(); ++target) {
    std::ranges::copy(features.classes(target), std::back_inserter(prediction.outputs));
  }
  for (size_t row = 0; row < prediction.rows; ++row) {
    for (size_t target = 0; target < features.targets.size(); ++target) {
      classes ? add_classes(forecasts, row, target, prediction)
              : add_value(forecasts, row, target, features.target(target), prediction);
    }
  }
  return prediction;
}

std::vector<double> quantile_levels(const Objective& objective) {
  return collect<double>(std::span(objective.levels, objective.quantiles),
                         [](double level) { return std::round(level * 1e6) / 1e6; });
}

Prediction predict_rows(Predictor& predictor, Dataset data, size_t first, size_t count, const Extras& extras) {
  constexpr size_t kCheapValues = 8;  // mixing so many takes as long as forecasting one
  const Model& model = predictor.model();
  const Head& head = predictor.head();
  const auto is_shown = [&](const MemberState& member) {
    return extras.per_member && (extras.all_members || member.share > 0);
  };
  auto ids = collect_if<int>(model.members, is_shown, &MemberState::id);

  data.x = data.x + first * model.features.inputs();
  data.y += first * data.y_columns;
  Mixture mixture(head, count);
  Prediction each;
  each.per_member.resize(ids.size() * count * head.means, NAN);
  each.per_member_std.resize(head.classes > 0 ? 0 : each.per_member.size(), NAN);
  const auto member_of = [&](const Predictor::Piece& piece, size_t i) -> const MemberState& {
    return model.members[predictor.members()[piece.first_member + i]];
  };
  const auto first_row_of = [&](const Predictor::Piece& piece, size_t i) {
    return (std::ranges::lower_bound(ids, member_of(piece, i).id) - ids.begin()) * count + piece.first_row;
  };
  const auto mix = [&](const Predictor::Piece& piece) {
    // Threads share the rows, so that each row's members are added in one order.
    by_blocks(piece.rows, piece.members * head.width / kCheapValues + 1, [&](size_t begin, size_t end) {
      for (size_t i = 0; i < piece.members; ++i) {
        const std::span values = piece.of(i).subspan(begin * head.width, (end - begin) * head.width);
        mixture.add((piece.first_row + begin) * head.width, values, member_of(piece, i).share);
        if (extras.per_member && !extras.logits) add_member(model, head, values, first_row_of(piece, i) + begin, each);
      }
    });
  };
  const auto keep_logits = [&](const Predictor::Piece& piece, std::span<const float> outputs) {
    const size_t size = outputs.size() / piece.members;
    for (size_t i = 0; extras.logits && i < piece.members; ++i)
      add_logits(predictor, outputs.subspan(i * size, size), first_row_of(piece, i), each);
  };
  predictor.run(data, {static_cast<uint32_t>(count)}, mix, keep_logits);

  Prediction prediction = to_prediction(model, mixture, extras.thresholds);
  if (extras.intervals) add_intervals(model.features, forecasts_of(model, mixture), *extras.intervals, prediction);
  prediction.member_ids = std::move(ids);
  prediction.per_member = std::move(each.per_member);
  prediction.per_member_std = std::move(each.per_member_std);
  return prediction;
}

Prediction out_of_fold_prediction(const Model& model, RowRange rows) {
  const Model::OutOfFold& held_out = model.out_of_fold;
  if (held_out.positions.empty()) {
    refuse("There are no out-of-fold predictions: they need validation rows, and a model file does not keep them.");
  }
  if (held_out.of_groups) return some_rows(model, *held_out.of_groups, rows);
  const std::span positions(std::ranges::lower_bound(held_out.positions, rows.first),
                            std::ranges::lower_bound(held_out.positions, rows.first + rows.count));
  const Head head(model.features);
  Mixture mixture(head, rows.count);
  std::vector<bool> judged(rows.count);
  for (const uint32_t& position : positions) {
    mixture.blend((position - rows.first) * head.width, *held_out.mixture,
                  (&position - held_out.positions.data()) * head.width, head.width, 1);
    judged[position - rows.first] = true;
  }

  Prediction all = to_prediction(model, mixture);
  const auto blank = [&]<class T>(std::vector<T>& values, T absent) {
    const size_t width = values.size() / rows.count;
    for (size_t row = 0; row < rows.count; ++row) {
      if (!judged[row]) std::fill_n(values.data() + row * width, width, absent);
    }
  };
  for (std::vector<double>* values :
       {&all.mean, &all.std, &all.std_model, &all.std_noise, &all.quantiles, &all.entropy, &all.mutual_information}) {
    blank(*values, double{NAN});
  }
  blank(all.label, -1);
  return all;
}

}  // namespace manyfit
