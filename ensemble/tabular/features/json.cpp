// Features in the model file.
#include <cmath>
#include <set>

#include "ensemble/tabular/features/features.hpp"
#include "lib/core/vectors.hpp"
#include "lib/io/cells/text.hpp"
#include "lib/io/json_fields.hpp"
#include "lib/io/limits.hpp"

namespace manyfit {
namespace {

bool has_labels(const FeatureColumn& column) {
  return column.type == ColumnType::category || column.type == ColumnType::text;
}

void column_fields(const auto& stored, auto& column) {
  stored.field("name", column.name);
  stored.choice("role", column.role);
  stored.choice("type", column.type);
  stored.field("missing", column.missing);
  if (has_labels(column)) {
    stored.field("distinct", column.distinct);
  } else {
    stored.field("mean", column.mean);
    stored.field("min", column.min);
    stored.field("max", column.max);
  }
  if (column.role == Role::ignored) return;
  stored.field("has_indicator", column.has_indicator);
  if (has_labels(column)) {
    stored.field("categories", column.categories);
    stored.field("has_other", column.has_other);
    stored.field("embedded", column.embedded);
    return stored.field_if(!column.class_weights.empty(), "class_weights", column.class_weights);
  }
  stored.field_if(!column.warp.empty(), "knots", column.warp.knots);
  stored.field_if(!column.warp.empty(), "lifts", column.warp.lifts);
  stored.field("shift", column.scaling.shift);
  stored.field("scale", column.scaling.scale);
  stored.field("fill", column.fill);
  stored.field("ordinary", column.ordinary);
  stored.field_if(column.channel_span > 0, "channel_span", column.channel_span);
  stored.field_if(column.spread != 1, "spread", column.spread);
  stored.field_if(column.logarithmic, "logarithmic", column.logarithmic);
  if (column.type == ColumnType::date) stored.field("periods", column.periods);
  stored.field_if(!column.unit.empty(), "unit", column.unit);
  stored.field_if(!column.date_order.empty(), "date_order", column.date_order);
}

void objective_fields(const auto& stored, auto& objective, auto&& levels) {
  stored.choice("name", objective.loss);
  stored.field("weighted", objective.weighted);
  stored.field("label_smoothing", objective.label_smoothing);
  stored.field("huber_delta", objective.huber_delta);
  stored.field("tweedie_power", objective.tweedie_power);
  stored.field("quantiles", levels);
}

void features_fields(const auto& stored, auto& features) {
  stored.choice("task", features.task);
  stored.choice("scale", features.scale);
  stored.field("loss", features.objective);
  stored.field_if(!features.own_loss.name.empty(), "own_loss", features.own_loss.name);
  stored.choice_if(features.target_scaling != TargetScaling::usual, "target_scaling", features.target_scaling);
  stored.field("category_embedding", features.category_embedding);
  stored.field("rows", features.rows);
  stored.field("missing_marks", features.missing_marks);
  stored.field("decimal", features.decimal);
  stored.field_if(!features.encoding.name.empty(), "encoding", features.encoding.name);
  stored.field("arrangement", features.arrangement);
  stored.field_if(features.keeps_bytes, "keeps_bytes", features.keeps_bytes);
  stored.field_if(!features.id.empty(), "id", features.id);
  stored.field("threshold", features.threshold.probability);
  stored.choice_if(features.threshold.chooses(), "threshold_metric", features.threshold.metric);
  stored.field("columns", features.columns);
}

void arrangement_fields(const auto& stored, auto& arrangement) {
  stored.field("shape", arrangement.shape);
  stored.choice("channels", arrangement.channels);
  stored.field("tokens", arrangement.tokens);
}

void check_column(const FeatureColumn& column) {
  constexpr size_t kMostPeriods = 16;
  if (column.role == Role::ignored) return;
  const auto in_range = [](double value) { return std::abs(value) <= 2 * kMaxMagnitude; };
  const std::set<std::string_view> categories(column.categories.begin(), column.categories.end());
  const bool sound =
      column.type != ColumnType::text && column.min <= column.max && column.scaling.scale > 0 && column.spread >= 1 &&
      column.spread <= 2 &&
      std::ranges::all_of(std::initializer_list<double>{column.min, column.max, column.fill, column.scaling.shift,
                                                        column.scaling.scale, column.channel_span},
                          in_range) &&
      column.periods.size() <= kMostPeriods &&
      std::ranges::all_of(column.periods, [](double period) { return period > 0; }) &&
      (column.date_order.empty() || column.date_order == "dmy" || column.date_order == "mdy" ||
       column.date_order == "ymd") &&
      categories.size() == column.categories.size() && categories.empty() != has_labels(column);
  const bool weighs = column.class_weights.empty() ||
                      (column.class_weights.size() == categories.size() && std::ranges::min(column.class_weights) > 0);
  const bool has_type = column.role == Role::feature || column.role == Role::target ||
                        column.type == (column.role == Role::per ? ColumnType::category : ColumnType::number);
  const Range ordinary = column.ordinary.value_or(Range{0, 0});
  const bool bounded = ordinary.low <= ordinary.high && in_range(ordinary.low) && in_range(ordinary.high);
  const bool may_warp = column.role == Role::feature && column.type == ColumnType::number;
  const bool warps = column.warp.is_sound() && (may_warp || column.warp.empty());
  require(sound && warps && weighs && has_type && bounded,
          fmt::format("the column {} is impossible", excerpt(column.name)));
}

void check(const Features& features) {
  std::set<std::string_view> names;
  for (const FeatureColumn& column : features.columns) {
    require(names.insert(column.name).second, fmt::format("two columns are called {}", excerpt(column.name)));
    check_column(column);
  }
  require(features.inputs() > 0, "there are no features");
  if (features.arrangement) {
    double values = features.arrangement->shape.empty() ? 0 : 1;
    for (const int64_t size : features.arrangement->shape) values *= static_cast<double>(std::max<int64_t>(size, 0));
    require(values == features.input_counts().numbers && values == static_cast<double>(features.inputs()),
            "the input's shape does not fit the columns");
  }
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
  const auto fits_log_target = [&](const FeatureColumn& column) {
    return column.logarithmic == (column.role == Role::target && features.log_target());
  };
  require(std::ranges::all_of(features.columns, fits_log_target) && !(features.log_target() && has_log_link(loss)),
          "the logarithms do not fit the targets");
  const double threshold = features.threshold.probability.value_or(0.5);
  require(threshold > 0 && threshold < 1 && (!features.threshold.is_given() || features.classes().size() == 2),
          "the threshold is impossible");
}

}  // namespace

void to_json(Json& json, const Range& range) { json = {range.low, range.high}; }
void from_json(const Json& json, Range& range) { range = {json.at(0).get<double>(), json.at(1).get<double>()}; }

void to_json(Json& json, const FeatureColumn& column) { column_fields(JsonWriter{json}, column); }
void from_json(const Json& json, FeatureColumn& column) { column_fields(JsonReader{json}, column); }

void to_json(Json& json, const Arrangement& arrangement) { arrangement_fields(JsonWriter{json}, arrangement); }
void from_json(const Json& json, Arrangement& arrangement) { arrangement_fields(JsonReader{json}, arrangement); }

void to_json(Json& json, const Objective& objective) {
  objective_fields(JsonWriter{json}, objective, std::vector(objective.levels, objective.levels + objective.quantiles));
}

void from_json(const Json& json, Objective& objective) {
  std::vector<float> levels;
  objective_fields(JsonReader{json}, objective, levels);
  require(objective.tweedie_power > 1 && objective.tweedie_power < 2, "the Tweedie power is impossible");
  require(objective.link() != Link::quantiles
              ? levels.empty()
              : levels.size() <= Objective::kMaxQuantiles && std::ranges::is_sorted(levels) &&
                    std::ranges::count(levels, 0.5F) == 1 && levels.front() > 0 && levels.back() < 1,
          "the quantiles are impossible");
  objective.quantiles = static_cast<int>(std::ranges::copy(levels, objective.levels).out - objective.levels);
}

void to_json(Json& json, const Features& features) {
  json = {{"targets", features.targets}};
  features_fields(JsonWriter{json}, features);
}

void from_json(const Json& json, Features& features) try {
  features = {};
  features.targets = collect<size_t>(json.at("targets"), count_from<size_t>);
  features_fields(JsonReader{json}, features);
  features.objective.offset = features.offset_column().has_value();
  check(features);
} catch (const Json::exception& error) {
  refuse("The model's preprocessing is damaged: {}.", error.what());
}

}  // namespace manyfit
