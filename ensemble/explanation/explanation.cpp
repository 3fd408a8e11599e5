#include <algorithm>
#include <cmath>

#include <manyfit/detail/explain.hpp>

#include "ensemble/model/results_json.hpp"
#include "lib/core/vectors.hpp"

namespace manyfit {
namespace {

Json dependence_to_json(const PartialDependence& curve) {
  Json values = Json::array();
  for (size_t i = 0; i < curve.values.size(); ++i) {
    const bool is_text = curve.type != ColumnType::number && !std::isnan(curve.values[i]);
    values.push_back(is_text ? Json(curve.labels[i]) : Json(curve.values[i]));
  }
  return {{"name", curve.name},
          {"type", to_string(curve.type)},
          {"values", values},
          {"mean", curve.mean},
          {"std", curve.std}};
}

}  // namespace

std::vector<size_t> detail::liveliest(const PartialDependence& curve, size_t most) {
  std::vector<size_t> outputs = indices(curve.mean.size());
  std::ranges::stable_sort(outputs, std::greater(), [&](size_t output) {
    const auto [low, high] = std::ranges::minmax(curve.mean[output]);
    return std::fmax(high - low, 0);
  });
  outputs.resize(std::min(outputs.size(), most));
  return outputs;
}

std::vector<size_t> detail::outline(const PartialDependence& curve, size_t most) {
  const std::vector<double>& values = curve.values;
  const size_t present = values.size() - (std::isnan(values.back()) ? 1 : 0);
  const size_t count = std::min(present, most);
  std::vector<size_t> points = indices(present);
  if (curve.type == ColumnType::category) {
    const std::vector<double>& heights = curve.mean[liveliest(curve, 1).front()];
    std::ranges::stable_sort(points, std::greater(),
                             [&](size_t point) { return std::fmax(heights[point], -INFINITY); });
    points.erase(points.begin() + (count + 1) / 2, points.end() - count / 2);
  } else {
    for (size_t i = 1; i < count; ++i) points[i] = i * (present - 1) / (count - 1);
  }
  points.resize(count);
  if (present < values.size()) points.push_back(present);
  return points;
}

std::string Explanation::to_json() const {
  Json json{{"rows", rows},
            {"trained_on", or_null(trained_on)},
            {"trained_fraction", or_null(trained_fraction)},
            {"metric", metric.empty() ? Json() : Json(metric)},
            {"score", or_null(score)},
            {"importance_rows", importance_rows},
            {"shuffles", shuffles},
            {"importance", Json::array()},
            {"dependence_rows", dependence_rows},
            {"outputs", outputs},
            {"partial_dependence", collect<Json>(partial_dependence, dependence_to_json)},
            {"notes", notes}};
  for (const Importance& own : importance)
    json["importance"].push_back({{"name", own.name}, {"mean", own.mean}, {"std", own.std}});
  return to_text(json);
}

}  // namespace manyfit
