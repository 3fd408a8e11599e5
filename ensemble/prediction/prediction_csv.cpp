#include "ensemble/prediction/prediction_csv.hpp"

#include <cmath>
#include <limits>
#include <set>

#include "ensemble/prediction/prediction.hpp"
#include "lib/core/fail.hpp"
#include "lib/io/table/table_data.hpp"

namespace manyfit {

bool suits_float(Scaling scaling) {
  return std::abs(scaling.shift) <= 1e4 * scaling.scale && scaling.scale >= 1e-30 && scaling.scale <= 1e30;
}

std::string_view id_at(const Ids* ids, size_t row) { return ids != nullptr ? ids->cells[row] : std::string_view(); }

PredictionCsv::PredictionCsv(const Features& features, const Extras& extras, std::string id) : id_(std::move(id)) {
  for (size_t target = 0; target < features.targets.size(); ++target) {
    features.task == Task::regression ? add_values(features, target, extras) : add_classes(features, target, extras);
  }
  for (std::set<std::string_view> seen; const Column& column : columns_) {
    if (column.name == id_) refuse("The predictions have a column '{}' of their own. Name another for ⟦id⟧.", id_);
    if (!seen.insert(column.name).second) {
      refuse("Two columns of the predictions would be called '{}'. Rename that target in the table, and train on it.",
             column.name);
    }
  }
}

void PredictionCsv::write_header(CsvWriter& csv) const {
  if (!id_.empty()) csv.add(id_);
  for (const Column& column : columns_) csv.add(column.name);
  csv.end_row();
}

void PredictionCsv::write_row(const Prediction& prediction, size_t row, CsvWriter& csv, std::string_view id) const {
  if (!id_.empty()) csv.add(id);
  for (const Column& column : columns_) column.write(prediction, row, csv);
  csv.end_row();
}

void PredictionCsv::add_values(const Features& features, size_t target, const Extras& extras) {
  const size_t targets = features.targets.size();
  const std::string& name = features.target(target).name;
  const Scaling values = features.target(target).linear_scaling();
  const Scaling spreads{0, values.scale};
  add_number(name, &Prediction::mean, targets, target, values);
  add_number(name + "_std", &Prediction::std, targets, target, spreads);
  const std::vector<double> levels = quantile_levels(features.objective);
  for (size_t i = 0; i < levels.size(); ++i) {
    add_number(fmt::format("{}_q{}", name, levels[i]), &Prediction::quantiles, targets * levels.size(),
               target * levels.size() + i, values);
  }
  if (extras.interval) {
    add_number(name + "_lower", &Prediction::lower, targets, target, values);
    add_number(name + "_upper", &Prediction::upper, targets, target, values);
  }
  if (extras.uncertainty) {
    add_number(name + "_std_model", &Prediction::std_model, targets, target, spreads);
    add_number(name + "_std_noise", &Prediction::std_noise, targets, target, spreads);
  }
  for (size_t member = 0; member < extras.member_ids.size(); ++member) {
    add_number(fmt::format("{}_m{}", name, extras.member_ids[member]), &Prediction::per_member, targets, target, values,
               member);
  }
}

void PredictionCsv::add_classes(const Features& features, size_t target, const Extras& extras) {
  const size_t targets = features.targets.size();
  const std::string& name = features.target(target).name;
  const std::vector<std::string>& classes = features.classes(target);
  const size_t count = classes.size();
  const auto add_by_class = [&](const std::string& prefix, std::vector<double> Prediction::*field, size_t member) {
    for (size_t i = 0; i < count; ++i)
      add_number(prefix + classes[i], field, targets * count, target * count + i, {}, member);
  };

  columns_.push_back({name, [=](const Prediction& prediction, size_t row, CsvWriter& csv) {
                        const int label = prediction.label[row * targets + target];
                        csv.add(label < 0 ? std::string_view() : prediction.outputs[label]);
                      }});
  add_by_class(name + "_p_", &Prediction::mean, 0);
  if (extras.interval) {
    columns_.push_back({name + "_set", [=](const Prediction& prediction, size_t row, CsvWriter& csv) {
                          std::string set;
                          for (size_t i = target * count; i < (target + 1) * count; ++i) {
                            if (prediction.in_set[row * targets * count + i] != 0)
                              set += (set.empty() ? "" : "|") + prediction.outputs[i];
                          }
                          csv.add(set);
                        }});
  }
  if (extras.uncertainty) {
    add_number(name + "_entropy", &Prediction::entropy, targets, target);
    add_number(name + "_mutual_information", &Prediction::mutual_information, targets, target);
  }
  for (size_t member = 0; member < extras.member_ids.size(); ++member) {
    add_by_class(fmt::format("{}_m{}_{}_", name, extras.member_ids[member], extras.logits ? "logit" : "p"),
                 &Prediction::per_member, member);
  }
}

void PredictionCsv::add_number(std::string name, std::vector<double> Prediction::*field, size_t width, size_t place,
                               Scaling scaling, size_t member) {
  const bool needs_double = !suits_float(scaling);
  columns_.push_back({std::move(name), [=](const Prediction& prediction, size_t row, CsvWriter& csv) {
                        const double value = (prediction.*field)[(member * prediction.rows + row) * width + place];
                        needs_double || std::abs(value) > std::numeric_limits<float>::max()
                            ? csv.add(value)
                            : csv.add(static_cast<float>(value));
                      }});
}

}  // namespace manyfit
