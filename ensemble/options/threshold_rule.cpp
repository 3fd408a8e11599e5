#include "ensemble/options/threshold_rule.hpp"

#include "lib/core/fail.hpp"
#include "lib/io/cells/numbers.hpp"
#include "lib/io/cells/text.hpp"

namespace manyfit {

ThresholdRule parse_threshold(std::string_view text) {
  if (is_one_of(text, {"f1"})) return {.metric = ThresholdMetric::f1};
  if (is_one_of(text, {"balanced_accuracy", "balanced-accuracy"}))
    return {.metric = ThresholdMetric::balanced_accuracy};
  const double probability = parse_plain_number(text, '.').value_or(0);
  if (!(probability > 0 && probability < 1))
    refuse("⟦threshold⟧ takes a probability above 0 and below 1, f1 or balanced_accuracy, not {}.", excerpt(text));
  return {.probability = probability};
}

std::string canonical_threshold(std::string_view text) {
  const ThresholdRule rule = parse_threshold(text);
  return rule.probability ? fmt::format("{}", *rule.probability) : name_of(rule.metric);
}

}  // namespace manyfit
