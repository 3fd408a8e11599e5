#pragma once

#include <array>
#include <optional>
#include <span>
#include <string_view>

#include <manyfit/results.hpp>
#include <manyfit/task.hpp>

namespace manyfit {

struct MetricField {
  std::string_view name;
  std::optional<double> Metrics::*value;
  Task task;
  bool higher_is_better = false;
};

inline constexpr std::array kMetricFields{
    MetricField{"rmse", &Metrics::rmse, Task::regression},
    MetricField{"mae", &Metrics::mae, Task::regression},
    MetricField{"r2", &Metrics::r2, Task::regression, true},
    MetricField{"nll", &Metrics::nll, Task::regression},
    MetricField{"accuracy", &Metrics::accuracy, Task::classification, true},
    MetricField{"log_loss", &Metrics::log_loss, Task::classification},
    MetricField{"auc", &Metrics::auc, Task::classification, true},
    MetricField{"ece", &Metrics::ece, Task::classification},
};

inline std::span<const std::string_view> metric_names() {
  static constexpr auto kNames = [] {
    std::array<std::string_view, kMetricFields.size()> names;
    for (size_t i = 0; i < names.size(); ++i) names[i] = kMetricFields[i].name;
    return names;
  }();
  return kNames;
}

}  // namespace manyfit
