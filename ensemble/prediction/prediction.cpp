#include "ensemble/prediction/prediction.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "lib/core/fail.hpp"

namespace manyfit {
namespace {

double in_user_units(const Features& features, size_t output, double value) {
  return features.task == Task::regression ? features.target(output).scaling.invert(value) : value;
}

/// Float32 is what the networks compute in, but it cannot hold a target such as a timestamp, far from 0 for its spread.
void add_number(CsvWriter& csv, double value, const Scaling& scaling) {
  if (std::abs(scaling.shift) > 1e4 * scaling.scale || std::abs(value) > std::numeric_limits<float>::max() ||
      scaling.scale < 1e-30) {
    csv.add(value);
  } else {
    csv.add(static_cast<float>(value));
  }
}

}  // namespace

Prediction to_prediction(const Model& model, const Mixture& mixture) {
  const Features& features = model.features;
  const size_t outputs = features.outputs();
  Prediction prediction{.rows = mixture.mean().size() / outputs, .mean = mixture.mean()};
  if (features.task == Task::classification) {
    prediction.outputs = features.classes();
    for (size_t row = 0; row < prediction.rows; ++row) {
      const double* own = &prediction.mean[row * outputs];
      prediction.label.push_back(static_cast<int>(std::max_element(own, own + outputs) - own));
    }
    return prediction;
  }
  prediction.outputs = features.target_names();
  for (size_t i = 0; i < prediction.mean.size(); ++i) {
    const Scaling& scaling = features.target(i % outputs).scaling;
    const double noise = model.noise[i % outputs];
    prediction.mean[i] = scaling.invert(prediction.mean[i]);
    prediction.spread.push_back(scaling.scale * std::sqrt(mixture.variance(i) + noise * noise));
  }
  return prediction;
}

Prediction predict_rows(Predictor& predictor, const float* x, size_t rows, bool per_member) {
  const Model& model = predictor.model();
  const size_t outputs = model.features.outputs();
  std::vector<int> ids;
  for (const TrainedMember& member : model.members) {
    if (per_member && member.share > 0) ids.push_back(member.id);
  }

  Mixture mixture(rows * outputs);
  std::vector<double> each(ids.size() * rows * outputs);
  predictor.run(x, {static_cast<uint32_t>(rows)}, [&](const Predictor::Piece& piece) {
    for (size_t i = 0; i < piece.members; ++i) {
      const TrainedMember& member = model.members[predictor.members()[piece.first_member + i]];
      const std::span values = piece.of(i);
      mixture.add(piece.first_row * outputs, values, member.share);
      if (!per_member) continue;
      double* own =
          &each[((std::ranges::lower_bound(ids, member.id) - ids.begin()) * rows + piece.first_row) * outputs];
      for (size_t j = 0; j < values.size(); ++j) own[j] = in_user_units(model.features, j % outputs, values[j]);
    }
  });

  Prediction prediction = to_prediction(model, mixture);
  prediction.member_ids = std::move(ids);
  prediction.per_member = std::move(each);
  return prediction;
}

Prediction out_of_fold_prediction(const Model& model) {
  const auto& [rows, positions, held_out] = model.out_of_fold;
  if (positions.empty()) {
    refuse("There are no out-of-fold predictions: they need validation rows, and a model file does not keep them.");
  }
  const size_t outputs = held_out.outputs.size();
  Prediction all{rows, held_out.outputs, std::vector<double>(rows * outputs, NAN),
                 std::vector<double>(held_out.spread.empty() ? 0 : rows * outputs, NAN),
                 std::vector<int>(held_out.label.empty() ? 0 : rows, -1)};
  for (size_t i = 0; i < positions.size(); ++i) {
    std::copy_n(&held_out.mean[i * outputs], outputs, &all.mean[positions[i] * outputs]);
    if (!all.spread.empty()) std::copy_n(&held_out.spread[i * outputs], outputs, &all.spread[positions[i] * outputs]);
    if (!all.label.empty()) all.label[positions[i]] = held_out.label[i];
  }
  return all;
}

std::vector<std::string> csv_columns(const Features& features, const std::vector<int>& member_ids) {
  std::vector<std::string> names;
  for (const std::string& target : features.target_names()) {
    const auto add_probabilities = [&](const std::string& prefix) {
      for (const std::string& label : features.classes()) names.push_back(fmt::format("{}_p_{}", prefix, label));
    };
    names.push_back(target);
    if (features.task == Task::regression) {
      names.push_back(target + "_std");
      for (const int id : member_ids) names.push_back(fmt::format("{}_m{}", target, id));
    } else {
      add_probabilities(target);
      for (const int id : member_ids) add_probabilities(fmt::format("{}_m{}", target, id));
    }
  }
  for (std::set<std::string_view> seen; const std::string& name : names) {
    if (!seen.insert(name).second) {
      refuse("Two columns of the predictions would be called '{}'. Rename that target in the table, and train on it.",
             name);
    }
  }
  return names;
}

void write_csv_row(const Features& features, const Prediction& prediction, size_t row, CsvWriter& csv) {
  const size_t outputs = prediction.outputs.size();
  const size_t first = row * outputs;
  const auto of_member = [&](size_t member, size_t output) {
    return prediction.per_member[member * prediction.rows * outputs + first + output];
  };
  if (features.task == Task::classification) {
    csv.add(prediction.label[row] < 0 ? std::string_view() : prediction.outputs[prediction.label[row]]);
    for (size_t output = 0; output < outputs; ++output) csv.add(static_cast<float>(prediction.mean[first + output]));
    for (size_t member = 0; member < prediction.member_ids.size(); ++member) {
      for (size_t output = 0; output < outputs; ++output) csv.add(static_cast<float>(of_member(member, output)));
    }
    return;
  }
  for (size_t output = 0; output < outputs; ++output) {
    const Scaling& scaling = features.target(output).scaling;
    add_number(csv, prediction.mean[first + output], scaling);
    add_number(csv, prediction.spread[first + output], {0, scaling.scale});
    for (size_t member = 0; member < prediction.member_ids.size(); ++member) {
      add_number(csv, of_member(member, output), scaling);
    }
  }
}

}  // namespace manyfit
