#include "ensemble/model/results_json.hpp"

#include "ensemble/model/metric_names.hpp"

namespace manyfit {

std::vector<std::pair<std::string, double>> Metrics::named() const {
  std::vector<std::pair<std::string, double>> figures;
  for (const MetricField& field : kMetricFields) {
    if (const auto value = this->*field.value) figures.emplace_back(field.name, *value);
  }
  return figures;
}

void to_json(Json& json, const Metrics& metrics) {
  json = Json::object();
  const Task task = metrics.accuracy ? Task::classification : Task::regression;
  for (const MetricField& field : kMetricFields) {
    if (field.task == task) json[std::string(field.name)] = or_null(metrics.*field.value);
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

std::string to_text(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

std::string Evaluation::to_json() const {
  Json each = Json::array();
  for (const auto& [id, metrics] : members) each.push_back({{"id", id}, {"metrics", metrics}});
  return to_text({{"rows", rows}, {"metrics", ensemble}, {"mean_member", mean_member}, {"members", each}});
}

}  // namespace manyfit
