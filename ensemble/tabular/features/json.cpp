// Features in the model file.
#include <cmath>
#include <set>

#include <nlohmann/json.hpp>

#include "ensemble/tabular/features/features.hpp"
#include "lib/core/fail.hpp"
#include "lib/io/cells/text.hpp"
#include "lib/io/limits.hpp"

namespace manyfit {
namespace {

using nlohmann::json;

void require(bool condition, std::string_view what) {
  if (!condition) refuse("The model's preprocessing is damaged: {}.", what);
}

size_t count_at(const json& object, const char* key) {
  require(object.at(key).is_number_unsigned(), fmt::format("'{}' is not a count", key));
  return object.at(key).get<size_t>();
}

ColumnType type_named(const std::string& name) {
  for (const ColumnType type : {ColumnType::number, ColumnType::category, ColumnType::date, ColumnType::text}) {
    if (name == to_string(type)) return type;
  }
  refuse("The model's preprocessing is damaged: {} is not a type of column.", excerpt(name));
}

bool has_labels(const FeatureColumn& column) {
  return column.type == ColumnType::category || column.type == ColumnType::text;
}

json column_to_json(const FeatureColumn& column) {
  json object = json::object();
  object["name"] = column.name;
  object["role"] = name_of(column.role);
  object["type"] = std::string(to_string(column.type));
  object["missing"] = column.missing;
  if (has_labels(column)) {
    object["distinct"] = column.distinct;
  } else {
    object["mean"] = column.mean;
    object["min"] = column.min;
    object["max"] = column.max;
  }
  if (column.role == Role::ignored) return object;

  object["has_indicator"] = column.has_indicator;
  if (has_labels(column)) {
    object["categories"] = column.categories;
    object["has_other"] = column.has_other;
    object["embedded"] = column.embedded;
    if (!column.class_weights.empty()) object["class_weights"] = column.class_weights;
    return object;
  }
  object["shift"] = column.scaling.shift;
  object["scale"] = column.scaling.scale;
  object["fill"] = column.fill;
  if (column.ordinary) object["ordinary"] = {column.ordinary->low, column.ordinary->high};
  if (column.type == ColumnType::date) object["periods"] = column.periods;
  if (!column.unit.empty()) object["unit"] = column.unit;
  if (!column.date_order.empty()) object["date_order"] = column.date_order;
  return object;
}

FeatureColumn column_from_json(const json& object) {
  FeatureColumn column{object.at("name").get<std::string>(),
                       parse_choice<Role>("role", object.at("role").get<std::string>()),
                       type_named(object.at("type").get<std::string>()), count_at(object, "missing")};
  if (has_labels(column)) {
    column.distinct = count_at(object, "distinct");
  } else {
    object.at("mean").get_to(column.mean);
    object.at("min").get_to(column.min);
    object.at("max").get_to(column.max);
  }
  if (column.role == Role::ignored) return column;

  object.at("has_indicator").get_to(column.has_indicator);
  if (has_labels(column)) {
    object.at("categories").get_to(column.categories);
    object.at("has_other").get_to(column.has_other);
    object.at("embedded").get_to(column.embedded);
    if (object.contains("class_weights")) object.at("class_weights").get_to(column.class_weights);
    return column;
  }
  object.at("shift").get_to(column.scaling.shift);
  object.at("scale").get_to(column.scaling.scale);
  object.at("fill").get_to(column.fill);
  if (object.contains("ordinary"))
    column.ordinary = {object.at("ordinary").at(0).get<double>(), object.at("ordinary").at(1).get<double>()};
  if (column.type == ColumnType::date) object.at("periods").get_to(column.periods);
  if (object.contains("unit")) object.at("unit").get_to(column.unit);
  if (object.contains("date_order")) object.at("date_order").get_to(column.date_order);
  return column;
}

json objective_to_json(const Objective& objective) {
  return {{"name", name_of(objective.loss)},
          {"weighted", objective.weighted},
          {"label_smoothing", objective.label_smoothing},
          {"huber_delta", objective.huber_delta},
          {"tweedie_power", objective.tweedie_power},
          {"quantiles", std::vector(objective.levels, objective.levels + objective.quantiles)}};
}

Objective objective_from_json(const json& object) {
  Objective objective{parse_choice<Loss>("the loss", object.at("name").get<std::string>())};
  object.at("weighted").get_to(objective.weighted);
  object.at("label_smoothing").get_to(objective.label_smoothing);
  object.at("huber_delta").get_to(objective.huber_delta);
  object.at("tweedie_power").get_to(objective.tweedie_power);
  require(objective.tweedie_power > 1 && objective.tweedie_power < 2, "the Tweedie power is impossible");
  const auto levels = object.at("quantiles").get<std::vector<float>>();
  require(objective.link() != Link::quantiles
              ? levels.empty()
              : levels.size() <= Objective::kMaxQuantiles && std::ranges::is_sorted(levels) &&
                    std::ranges::count(levels, 0.5F) == 1 && levels.front() > 0 && levels.back() < 1,
          "the quantiles are impossible");
  objective.quantiles = static_cast<int>(std::ranges::copy(levels, objective.levels).out - objective.levels);
  return objective;
}

void check_column(const FeatureColumn& column) {
  constexpr size_t kMostPeriods = 16;
  if (column.role == Role::ignored) return;
  const auto in_range = [](double value) { return std::abs(value) <= 2 * kMaxMagnitude; };
  const std::set<std::string_view> categories(column.categories.begin(), column.categories.end());
  const bool sound = column.type != ColumnType::text && column.min <= column.max && column.scaling.scale > 0 &&
                     std::ranges::all_of(std::initializer_list<double>{column.min, column.max, column.fill,
                                                                       column.scaling.shift, column.scaling.scale},
                                         in_range) &&
                     column.periods.size() <= kMostPeriods &&
                     std::ranges::all_of(column.periods, [](double period) { return period > 0; }) &&
                     (column.date_order.empty() || column.date_order == "dmy" || column.date_order == "mdy" ||
                      column.date_order == "ymd") &&
                     categories.size() == column.categories.size() && categories.empty() != has_labels(column);
  const bool weighs = column.class_weights.empty() ||
                      (column.class_weights.size() == categories.size() && std::ranges::min(column.class_weights) > 0);
  const bool has_type =
      column.role == Role::feature || column.role == Role::target || column.type == ColumnType::number;
  const Range ordinary = column.ordinary.value_or(Range{0, 0});
  const bool bounded = ordinary.low <= ordinary.high && in_range(ordinary.low) && in_range(ordinary.high);
  require(sound && weighs && has_type && bounded, fmt::format("the column {} is impossible", excerpt(column.name)));
}

void check(const Features& features) {
  std::set<std::string_view> names;
  for (const FeatureColumn& column : features.columns) {
    require(names.insert(column.name).second, fmt::format("two columns are called {}", excerpt(column.name)));
    check_column(column);
  }
  require(features.inputs() > 0, "there are no features");
  require(features.decimal.empty() || features.decimal == "." || features.decimal == ",",
          "the decimal mark is unknown");

  const bool classes = features.task == Task::classification;
  const std::set<size_t> targets(features.targets.begin(), features.targets.end());
  const auto is_target = [&](size_t i) {
    return i < features.columns.size() && features.columns[i].role == Role::target &&
           features.columns[i].type == (classes ? ColumnType::category : ColumnType::number);
  };
  require(!targets.empty() && targets.size() == features.targets.size() && std::ranges::all_of(targets, is_target) &&
              std::cmp_equal(targets.size(), std::ranges::count(features.columns, Role::target, &FeatureColumn::role)),
          "the targets do not fit the columns");
  const Loss loss = features.objective.loss;
  require(classes == classifies(loss) && (features.objective.link() != Link::softmax || targets.size() == 1) &&
              (!features.objective.offset || has_log_link(loss)),
          "the loss does not fit the task");
  for (size_t i = 0; classes && i < targets.size(); ++i) {
    const size_t count = features.classes(i).size();
    require(count >= 2 && count <= (features.objective.link() == Link::softmax ? kMaxClasses : 2),
            "the classes do not fit the task");
  }
}

}  // namespace

void to_json(nlohmann::json& json, const Features& features) {
  json = json::object();
  json["task"] = name_of(features.task);
  json["scale"] = name_of(features.scale);
  json["loss"] = objective_to_json(features.objective);
  json["category_embedding"] = features.category_embedding;
  json["rows"] = features.rows;
  json["targets"] = features.targets;
  json["missing_marks"] = features.missing_marks;
  json["decimal"] = features.decimal;
  if (!features.encoding.name.empty()) json["encoding"] = features.encoding.name;
  for (const FeatureColumn& column : features.columns) json["columns"].push_back(column_to_json(column));
}

void from_json(const nlohmann::json& json, Features& features) {
  features = {};
  try {
    features.task = parse_choice<Task>("task", json.at("task").get<std::string>());
    features.scale = parse_choice<Scale>("scale", json.at("scale").get<std::string>());
    features.objective = objective_from_json(json.at("loss"));
    json.at("category_embedding").get_to(features.category_embedding);
    features.rows = count_at(json, "rows");
    json.at("missing_marks").get_to(features.missing_marks);
    json.at("decimal").get_to(features.decimal);
    if (json.contains("encoding")) json.at("encoding").get_to(features.encoding.name);
    for (const auto& target : json.at("targets"))
      features.targets.push_back(target.is_number_unsigned() ? target.get<size_t>() : SIZE_MAX);
    for (const auto& column : json.at("columns")) features.columns.push_back(column_from_json(column));
  } catch (const json::exception& error) {
    require(false, error.what());
  }
  features.objective.offset = features.offset_column().has_value();
  check(features);
}

}  // namespace manyfit
