#pragma once

#include <array>
#include <optional>
#include <span>
#include <string_view>

#include <manyfit/results.hpp>
#include <manyfit/task.hpp>

#include "lib/core/vectors.hpp"

namespace manyfit {

enum class Better : uint8_t { lower, higher, neither };

struct MetricField {
  std::string_view name;
  std::optional<double> Metrics::*value;
  std::string_view meaning;
  std::optional<Task> task;  ///< or both
  Better better = Better::lower;

  bool is_for(Task other) const { return task.value_or(other) == other; }
  bool higher_is_better() const { return better == Better::higher; }
  /// Whether it judges the predicted classes, which a threshold decides.
  bool judges_labels() const {
    return value == &Metrics::accuracy || value == &Metrics::f1 || value == &Metrics::balanced_accuracy;
  }
  /// Whether it takes sorting the rows by their probabilities.
  bool ranks_rows() const { return value == &Metrics::auc || value == &Metrics::average_precision; }
};

inline constexpr auto kMetricFields = std::to_array<MetricField>({
    {"rmse", &Metrics::rmse, "root mean squared error", Task::regression},
    {"mae", &Metrics::mae, "mean absolute error", Task::regression},
    {"r2", &Metrics::r2, "fraction of the variance explained", Task::regression, Better::higher},
    {"nll", &Metrics::nll, "negative log-likelihood", Task::regression},
    {"crps", &Metrics::crps, "continuous ranked probability score", Task::regression},
    {"pinball", &Metrics::pinball, "error of the quantiles", Task::regression},
    {"deviance", &Metrics::deviance, "error under the loss's distribution", Task::regression},
    {"accuracy", &Metrics::accuracy, "fraction of classes right", Task::classification, Better::higher},
    {"log_loss", &Metrics::log_loss, "cross-entropy of the probabilities", Task::classification},
    {"auc", &Metrics::auc, "area under the ROC curve", Task::classification, Better::higher},
    {"average_precision", &Metrics::average_precision, "mean precision over all recalls", Task::classification,
     Better::higher},
    {"f1", &Metrics::f1, "harmonic mean of precision and recall", Task::classification, Better::higher},
    {"balanced_accuracy", &Metrics::balanced_accuracy, "mean recall of the classes", Task::classification,
     Better::higher},
    {"ece", &Metrics::ece, "calibration error", std::nullopt},
    {"coverage", &Metrics::coverage, "fraction of rows in their interval or set", std::nullopt, Better::neither},
    {"interval_width", &Metrics::interval_width, "mean width of the intervals", Task::regression, Better::neither},
    {"set_size", &Metrics::set_size, "mean classes in a set", Task::classification, Better::neither},
    {"balance", &Metrics::balance, "predicted total over actual total", Task::regression, Better::neither},
});

/// It ranks the trials of a loss that is a function. A model does not keep it among its metrics.
inline constexpr MetricField kOwnLoss{"loss", nullptr, "the loss that was given", std::nullopt};

/// Of those that can rank trials, which come first.
inline std::span<const std::string_view> metric_names() {
  const auto ranks = [](const MetricField& field) { return field.better != Better::neither; };
  static const auto kRanking = collect_if<std::string_view>(kMetricFields, ranks, &MetricField::name);
  return kRanking;
}

}  // namespace manyfit
