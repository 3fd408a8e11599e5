#pragma once

#include <array>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include <manyfit/results.hpp>
#include <manyfit/task.hpp>

namespace manyfit {

struct MetricField {
  enum class Better : uint8_t { lower, higher, neither };

  std::string_view name;
  std::optional<double> Metrics::*value;
  std::optional<Task> task;  ///< or both
  Better better = Better::lower;

  bool is_for(Task other) const { return task.value_or(other) == other; }
  bool higher_is_better() const { return better == Better::higher; }
};

inline constexpr std::array kMetricFields{
    MetricField{"rmse", &Metrics::rmse, Task::regression},
    MetricField{"mae", &Metrics::mae, Task::regression},
    MetricField{"r2", &Metrics::r2, Task::regression, MetricField::Better::higher},
    MetricField{"nll", &Metrics::nll, Task::regression},
    MetricField{"crps", &Metrics::crps, Task::regression},
    MetricField{"pinball", &Metrics::pinball, Task::regression},
    MetricField{"deviance", &Metrics::deviance, Task::regression},
    MetricField{"accuracy", &Metrics::accuracy, Task::classification, MetricField::Better::higher},
    MetricField{"log_loss", &Metrics::log_loss, Task::classification},
    MetricField{"auc", &Metrics::auc, Task::classification, MetricField::Better::higher},
    MetricField{"ece", &Metrics::ece, std::nullopt},
    MetricField{"coverage", &Metrics::coverage, std::nullopt, MetricField::Better::neither},
    MetricField{"interval_width", &Metrics::interval_width, Task::regression, MetricField::Better::neither},
    MetricField{"set_size", &Metrics::set_size, Task::classification, MetricField::Better::neither},
    MetricField{"balance", &Metrics::balance, Task::regression, MetricField::Better::neither},
};

/// Of those that can rank trials, which come first.
inline std::span<const std::string_view> metric_names() {
  static const auto kNames = [] {
    std::vector<std::string_view> names;
    for (const MetricField& field : kMetricFields) {
      if (field.better != MetricField::Better::neither) names.push_back(field.name);
    }
    return names;
  }();
  return kNames;
}

}  // namespace manyfit
