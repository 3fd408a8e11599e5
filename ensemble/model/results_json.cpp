#include "ensemble/model/results_json.hpp"

#include <cmath>

#include "ensemble/options/metric_names.hpp"

namespace manyfit {
namespace {

void layer_fields(const auto& stored, auto& layer) {
  stored.field("layer", layer.text);
  stored.field("shape", layer.shape);
  stored.field("parameters", layer.parameters);
  stored.field("depth", layer.depth);
}

constexpr std::pair<const char*, double Distribution::*> kDistributionFields[]{
    {"mean", &Distribution::mean},     {"std", &Distribution::std},
    {"min", &Distribution::min},       {"lower_quartile", &Distribution::lower_quartile},
    {"median", &Distribution::median}, {"upper_quartile", &Distribution::upper_quartile},
    {"max", &Distribution::max}};

}  // namespace

std::vector<std::pair<std::string, double>> Metrics::named() const {
  std::vector<std::pair<std::string, double>> figures;
  for (const MetricField& field : kMetricFields) {
    if (const auto value = this->*field.value) figures.emplace_back(field.name, *value);
  }
  return figures;
}

void to_json(Json& json, const Metrics& metrics) {
  json = Json::object();
  const Task task = metrics.log_loss ? Task::classification : Task::regression;
  for (const MetricField& field : kMetricFields) {
    if (field.is_for(task)) json[std::string(field.name)] = or_null(metrics.*field.value);
  }
}

void from_json(const Json& json, Metrics& metrics) {
  for (const MetricField& field : kMetricFields) {
    metrics.*field.value = unless_null<double>(json.value(std::string(field.name), Json()));
  }
}

Json settings_to_json(const Settings& settings) {
  Json json = Json::object();
  for (const auto& entry : settings) std::visit([&](const auto& value) { json[entry.first] = value; }, entry.second);
  return json;
}

Settings settings_from_json(const Json& json) {
  Settings settings;
  for (const auto& [name, value] : json.get_ref<const Json::object_t&>()) {
    if (value.is_number_integer()) {
      settings[name] = value.get<int>();
    } else if (value.is_number()) {
      settings[name] = value.get<double>();
    } else if (value.is_array()) {
      settings[name] = value.get<Widths>();
    } else {
      settings[name] = value.get<std::string>();
    }
  }
  return settings;
}

void detail::to_json(Json& json, const LayerRecord& layer) { layer_fields(JsonWriter{json}, layer); }

void detail::from_json(const Json& json, LayerRecord& layer) {
  constexpr int kDeepest = 1000;
  layer_fields(JsonReader{json}, layer);
  require(layer.depth <= kDeepest, "a layer is nested too deeply");
}

std::string to_text(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

void to_json(Json& json, const Evaluation& evaluation) {
  json = {{"rows", evaluation.rows},
          {"used_for_selection", evaluation.used_for_selection},
          {"metrics", evaluation.metrics},
          {"mean_member", evaluation.mean_member},
          {"over_members", Json::object()},
          {"by_size", Json::array()},
          {"interval", or_null(evaluation.interval)},
          {"exact_coverage", evaluation.exact_coverage}};
  if (evaluation.rows_left_out > 0) json["rows_left_out"] = evaluation.rows_left_out;
  for (const auto& [metric, distribution] : evaluation.over_members) {
    for (const auto& [name, field] : kDistributionFields) json["over_members"][metric][name] = distribution.*field;
  }
  for (const auto& [size, metrics] : evaluation.by_size)
    json["by_size"].push_back({{"members", size}, {"metrics", metrics}});
}

void from_json(const Json& json, Evaluation& evaluation) {
  json.at("rows").get_to(evaluation.rows);
  evaluation.rows_left_out = json.value("rows_left_out", size_t{0});
  json.at("used_for_selection").get_to(evaluation.used_for_selection);
  evaluation.interval = unless_null<double>(json.at("interval"));
  json.at("exact_coverage").get_to(evaluation.exact_coverage);
  json.at("metrics").get_to(evaluation.metrics);
  json.at("mean_member").get_to(evaluation.mean_member);
  for (const auto& [metric, figures] : json.at("over_members").get_ref<const Json::object_t&>()) {
    for (const auto& [name, field] : kDistributionFields) {
      evaluation.over_members[metric].*field = unless_null<double>(figures.at(name)).value_or(NAN);
    }
  }
  for (const Json& point : json.at("by_size"))
    point.at("metrics").get_to(evaluation.by_size[point.at("members").get<int>()]);
}

std::string Evaluation::to_json() const {
  Json json = *this;
  for (const auto& [id, own] : members) json["members"].push_back({{"id", id}, {"metrics", own}});
  for (const GroupScores& group : groups)
    json["groups"].push_back({{"name", group.name}, {"rows", group.rows}, {"metrics", group.metrics}});
  if (!groups.empty()) json["rows_left_out"] = rows_left_out;
  return to_text(json);
}

}  // namespace manyfit
