#include "ensemble/tabular/loss_options.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <set>

#include "ensemble/options/networks.hpp"
#include "ensemble/own/own_code.hpp"
#include "ensemble/tabular/network_options.hpp"
#include "lib/core/fail.hpp"
#include "lib/core/names.hpp"
#include "lib/core/vectors.hpp"
#include "lib/io/cells/text.hpp"
#include "lib/math/statistics.hpp"

namespace manyfit {
namespace {

/// A function gets the targets in their own units, where floats may be too far apart to tell them from each other.
void warn_of_coarse_targets(const Features& features, const Notify& notify) {
  constexpr double kFewestSteps = 32;  // in a standard deviation
  if (features.target_scaling != TargetScaling::exact || features.task != Task::regression) return;
  for (const size_t position : features.targets) {
    const FeatureColumn& target = features.columns[position];
    const double step = std::ldexp(FLT_EPSILON, std::ilogb(std::max<double>(std::abs(target.fill), FLT_MIN)));
    const double spread = features.scale == Scale::none ? target.max - target.min : target.scaling.scale;
    if (target.min == target.max || kFewestSteps * step <= spread) continue;
    tell(
        notify,
        "⟦loss⟧ computes in float32, whose numbers are {:.2g} apart around {:g}. That is too coarse for the target {}, "
        "whose range is {:.2g} wide. Subtract its mean and add that to the predictions, or name a built-in loss.",
        step, target.fill, excerpt(target.name), target.max - target.min);
    return;
  }
}

/// The squared lengths of two gradients by the same outputs.
struct Steepness {
  double own = 0;
  double built_in = 0;
};

/// Adds a batch whose outputs lie around where members begin. They differ, or a correlation would have no gradient.
void add_batch(const Features& features, const Dataset& data, std::span<const uint32_t> rows, Steepness& sums) {
  constexpr double kScatter = 0.1;
  const size_t width = features.outputs();
  std::vector<double> outputs(rows.size() * width);
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i] = kScatter * std::sin(static_cast<double>(i));
    if (features.task != Task::regression) continue;
    const FeatureColumn& target = features.target(i % width);
    outputs[i] = outputs[i] * target.spread + target.scaling.apply(target.fill);
  }
  const auto y_of = [&](size_t row) { return data.y + row * data.y_columns; };
  std::vector<double> y;
  for (const size_t row : rows) std::copy_n(y_of(row), data.y_columns, std::back_inserter(y));

  const std::vector<double> own = features.own_loss.graph->gradient(outputs, y);
  with_loss(features.objective, static_cast<int>(width), [&](auto loss) {
    for (size_t i = 0; i < rows.size(); ++i) loss(Strided<double>{&outputs[i * width]}, y_of(rows[i]), 1.0);
  });
  for (size_t i = 0; i < own.size(); ++i) {
    if (!std::isfinite(own[i])) continue;
    // Both as the layers get them, which give standardised targets.
    const double spread = features.task == Task::regression ? features.target(i % width).spread : 1;
    sums.own += square(own[i] * spread);
    sums.built_in += square(outputs[i] / spread);  // the gradient has replaced the output
  }
}

}  // namespace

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

bool has_own_loss(const Options& options) {
  return options.internal.own_code && !options.internal.own_code->loss_name.empty();
}

void choose_own_loss(Features& features, const Options& options) {
  if (options.internal.own_code) features.own_loss.name = options.internal.own_code->loss_name;
  if (features.task == Task::regression && !takes_scaled_targets(options)) {
    features.target_scaling = TargetScaling::none;
  } else if (!features.own_loss.name.empty()) {
    features.target_scaling = TargetScaling::exact;
  }
  if (!features.own_loss.name.empty() && features.log_target())
    refuse(
        "A function as ⟦loss⟧ gets the targets in their own units. Leave out ⟦log_target⟧, and take the logarithms "
        "there.");
  if (!features.own_loss.name.empty() && (implied_loss(options) || options.label_smoothing > 0)) {
    refuse(
        "A function as ⟦loss⟧ takes no ⟦quantiles⟧, ⟦huber_delta⟧, ⟦tweedie_power⟧ or ⟦label_smoothing⟧. Write that "
        "into the function.");
  }
}

void trace_own_loss(Features& features, const Options& options, size_t row_devices, const Notify& notify) {
  if (!options.internal.own_code || !options.internal.own_code->trace_loss) return;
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
      options.internal.own_code->trace_loss(encoding.takes_log_odds ? 1 : encoding.outputs, targets, has_labels);
  const auto loss = features.own_loss.graph = std::make_shared<const OwnLoss>(traced, std::move(encoding));
  if (weighs_targets_apart && !loss->is_by_target()) {
    refuse("With several targets, missing ones and ⟦class_weight⟧ need a ⟦loss⟧ for each. Let it return [rows, {}].",
           targets);
  }
  if (loss->mixes_rows() && (row_devices > 1 || options.accumulate > 1)) {
    refuse("⟦loss⟧ compares the rows of a batch, so it cannot take one in parts. Leave out {}.",
           row_devices > 1 ? "⟦split=data⟧" : "⟦accumulate⟧");
  }
  warn_of_coarse_targets(features, notify);
}

void level_own_loss(Features& features, const Dataset& data, std::span<const uint32_t> rows, const Notify& notify) {
  constexpr size_t kMostRows = 1024;
  constexpr size_t kBatch = 64;  // not any member's own, since all share the result
  constexpr double kMostDoublings = 100;
  if (!features.own_loss.graph || features.scale == Scale::none) return;
  const size_t count = std::min(rows.size(), kMostRows);
  const auto sample = collect<uint32_t>(indices(count), [&](size_t i) { return rows[i * rows.size() / count]; });
  Steepness sums;
  for (size_t first = 0; first < count; first += kBatch)
    add_batch(features, data, std::span(sample).subspan(first, std::min(kBatch, count - first)), sums);

  // A power of two changes no digit, and hardly depends on the sample.
  const double doublings = std::round(std::log2(sums.built_in / sums.own) / 2);
  if (!std::isfinite(doublings)) return;
  if (std::abs(doublings) > kMostDoublings) {
    tell(notify, "⟦loss⟧ is too {} for float32, in which it is computed. Give the targets, or the loss, other units.",
         doublings > 0 ? "small" : "large");
  }
  const double gain = std::exp2(std::clamp(doublings, -kMostDoublings, kMostDoublings));
  features.own_loss.graph = std::make_shared<const OwnLoss>(features.own_loss.graph->with_gain(gain));
}

double own_loss_of_zeros(const Features& features, const Dataset& data) {
  const size_t rows = std::min<size_t>(features.rows, 1024);
  std::vector<double> y;
  for (size_t i = 0; i < rows; ++i)
    std::copy_n(data.y + i * features.rows / rows * data.y_columns, data.y_columns, std::back_inserter(y));
  const double loss = features.own_loss.graph->of(std::vector<double>(rows * features.outputs()), y);
  return loss > 0 ? loss : INFINITY;
}

}  // namespace manyfit
