// Results as JSON, for the model file and for `--json` alike.
#pragma once

#include <optional>
#include <string>

#include <manyfit/detail/layers.hpp>
#include <manyfit/results.hpp>

#include "lib/io/json_fields.hpp"

namespace manyfit {

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

template <class T>
std::optional<T> unless_null(const Json& json) {
  return json.is_null() ? std::nullopt : std::optional(json.get<T>());
}

/// Every metric of the task, with null for those that are missing.
void to_json(Json& json, const Metrics& metrics);
void from_json(const Json& json, Metrics& metrics);

/// With `rows`, `metrics` and the rest, but not each member's own scores.
void to_json(Json& json, const Evaluation& evaluation);
void from_json(const Json& json, Evaluation& evaluation);

void to_json(Json& json, const Leaderboard& leaderboard);
void from_json(const Json& json, Leaderboard& leaderboard);

Json settings_to_json(const Settings& settings);
Settings settings_from_json(const Json& json);

namespace detail {
void to_json(Json& json, const LayerRecord& layer);
void from_json(const Json& json, LayerRecord& layer);
}  // namespace detail

/// On one line. Bytes that are not UTF-8 are replaced, so that a stray one in a label cannot lose a model.
std::string to_text(const Json& json);

}  // namespace manyfit
