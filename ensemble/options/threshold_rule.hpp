// The option `threshold`, typed.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "lib/core/names.hpp"

namespace manyfit {

enum class ThresholdMetric : uint8_t { none, f1, balanced_accuracy };
inline Names names_of(ThresholdMetric /*tag*/) { return kNames<"none", "f1", "balanced_accuracy">; }

/// A probability, or the metric that one is chosen for. With neither, the likeliest class is predicted.
struct ThresholdRule {
  std::optional<double> probability{};
  ThresholdMetric metric = ThresholdMetric::none;

  bool chooses() const { return metric != ThresholdMetric::none; }
  bool is_given() const { return probability || chooses(); }
  bool operator==(const ThresholdRule&) const = default;
};

ThresholdRule parse_threshold(std::string_view text);
std::string canonical_threshold(std::string_view text);

}  // namespace manyfit
