#include "ensemble/tabular/loss_options.hpp"

#include <algorithm>
#include <set>

#include "lib/core/fail.hpp"
#include "lib/core/names.hpp"

namespace manyfit {

std::optional<Loss> implied_loss(const Options& options) {
  if (!options.quantiles.empty()) return Loss::quantile;
  if (options.huber_delta) return Loss::huber;
  if (options.tweedie_power) return Loss::tweedie;
  return std::nullopt;
}

void set_constants(Objective& objective, const Options& options) {
  const auto only_for = [&](bool given, std::string_view option, bool fits, std::string_view what) {
    if (given && !fits)
      refuse("{} is for {}, and the loss is {}. Drop one of the two.", option, what, name_of(objective.loss));
  };
  only_for(!options.quantiles.empty(), "⟦quantiles⟧", objective.link() == Link::quantiles, "⟦loss=quantile⟧");
  only_for(options.huber_delta.has_value(), "⟦huber_delta⟧", objective.loss == Loss::huber, "⟦loss=huber⟧");
  only_for(options.tweedie_power.has_value(), "⟦tweedie_power⟧", objective.loss == Loss::tweedie, "⟦loss=tweedie⟧");
  only_for(options.label_smoothing > 0, "⟦label_smoothing⟧", classifies(objective.loss), "classes");
  only_for(options.temperature != 1, "⟦temperature⟧", classifies(objective.loss), "classes");

  objective.label_smoothing = static_cast<float>(options.label_smoothing.value_or(0));
  objective.huber_delta = static_cast<float>(options.huber_delta.value_or(objective.huber_delta));
  objective.tweedie_power = static_cast<float>(options.tweedie_power.value_or(objective.tweedie_power));
  if (objective.link() != Link::quantiles) return;

  std::set<float> levels(options.quantiles.begin(), options.quantiles.end());
  if (levels.empty()) levels = {0.1F, 0.9F};
  levels.insert(0.5F);  // the median is the prediction
  if (levels.size() > Objective::kMaxQuantiles) {
    refuse("⟦quantiles⟧ may have {} levels, 0.5 included, not {}.", Objective::kMaxQuantiles, levels.size());
  }
  objective.quantiles = static_cast<int>(levels.size());
  std::ranges::copy(levels, objective.levels);
}

}  // namespace manyfit
