#include "ensemble/tabular/loss_options.hpp"

#include <algorithm>
#include <set>

#include "ensemble/options/networks.hpp"
#include "ensemble/own/own_code.hpp"
#include "ensemble/tabular/network_options.hpp"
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

bool has_own_loss(const Options& options) { return options.own_code && !options.own_code->loss_name.empty(); }

void choose_own_loss(Features& features, const Options& options) {
  if (options.own_code) features.own_loss.name = options.own_code->loss_name;
  if (features.task == Task::regression && !takes_scaled_targets(options)) {
    features.target_scaling = TargetScaling::none;
  } else if (!features.own_loss.name.empty()) {
    features.target_scaling = TargetScaling::exact;
  }
  if (!features.own_loss.name.empty() && (implied_loss(options) || options.label_smoothing > 0)) {
    refuse(
        "A function as ⟦loss⟧ takes no ⟦quantiles⟧, ⟦huber_delta⟧, ⟦tweedie_power⟧ or ⟦label_smoothing⟧. Write that "
        "into the function.");
  }
}

void trace_own_loss(Features& features, const Options& options, size_t row_devices) {
  if (!options.own_code || !options.own_code->trace_loss) return;
  const Objective& objective = features.objective;
  const auto targets = static_cast<int>(features.targets.size());
  OwnLoss::Encoding encoding{objective, static_cast<int>(features.outputs())};
  bool weighs_targets_apart = targets > 1 && !options.class_weight.empty();
  for (int i = 0; i < targets; ++i) {
    weighs_targets_apart |= targets > 1 && objective.weighted && features.target(i).missing > 0;
    if (features.task == Task::classification) continue;
    encoding.scales.push_back(static_cast<float>(features.target(i).scaling.scale));
    encoding.shifts.push_back(static_cast<float>(features.target(i).scaling.shift));
  }
  for (const std::string& network : named_networks(options)) {
    const OwnNetwork* own = own_network(options, network);
    encoding.takes_log_odds |= own != nullptr && own->gives_log_odds(objective, encoding.outputs);
  }

  const bool has_labels = objective.link() == Link::softmax && !encoding.takes_log_odds;
  const Network traced =
      options.own_code->trace_loss(encoding.takes_log_odds ? 1 : encoding.outputs, targets, has_labels);
  const auto loss = features.own_loss.graph = std::make_shared<const OwnLoss>(traced, std::move(encoding));
  if (weighs_targets_apart && !loss->is_by_target()) {
    refuse("With several targets, missing ones and ⟦class_weight⟧ need a ⟦loss⟧ for each. Let it return [rows, {}].",
           targets);
  }
  if (loss->mixes_rows() && (row_devices > 1 || options.accumulate > 1)) {
    refuse("⟦loss⟧ compares the rows of a batch, so it cannot take one in parts. Leave out {}.",
           row_devices > 1 ? "⟦split=data⟧" : "⟦accumulate⟧");
  }
}

double own_loss_of_zeros(const Features& features, const Dataset& data) {
  const size_t rows = std::min<size_t>(features.rows, 1024);
  std::vector<double> y;
  for (size_t i = 0; i < rows; ++i)
    std::copy_n(data.y + i * features.rows / rows * data.y_columns, data.y_columns, std::back_inserter(y));
  const double loss = features.own_loss.graph->of(std::vector<double>(rows * features.outputs()), std::move(y));
  return loss > 0 ? loss : INFINITY;
}

}  // namespace manyfit
