#include "ensemble/export/portable/prediction/outputs.hpp"

#include <algorithm>
#include <cmath>
#include <span>

#include <fmt/format.h>

#include "ensemble/prediction/prediction.hpp"
#include "ensemble/prediction/prediction_csv.hpp"
#include "lib/graph/axes.hpp"
#include "lib/io/cells/numbers.hpp"
#include "lib/io/cells/text.hpp"

namespace manyfit::portable {
namespace {

/// Targets that share their outputs: all that came as one array of labels, and otherwise each by itself.
struct Bundle {
  std::string name;
  size_t first;
  size_t count;

  /// Its part of a value that has equally many elements for each of all `targets`.
  Tensor part_of(const Tensor& all, size_t targets) const {
    const size_t each = width_of(all) / targets;
    return columns(all, first * each, count * each);
  }
};

std::vector<Bundle> bundles_of(const Features& features, bool takes_array) {
  std::vector<Bundle> bundles;
  bool numbered = takes_array;
  for (const std::string& name : features.target_names()) {
    numbered = numbered && name == fmt::format("y{}", bundles.size() + 1);
    bundles.push_back({name, bundles.size(), 1});
  }
  return numbered && bundles.size() > 1 ? std::vector<Bundle>{{"y", 0, bundles.size()}} : bundles;
}

/// Empty unless the data spells all of them as plain whole numbers.
std::vector<double> whole_numbers(const std::vector<std::string>& classes) {
  constexpr double kLargestExact = 0x1p53;
  std::vector<double> numbers;
  for (const std::string& label : classes) {
    const double number = parse_plain_number(label, '.').value_or(NAN);
    if (!(std::abs(number) < kLargestExact) || label != std::to_string(std::llround(number))) return {};
    numbers.push_back(number);
  }
  return numbers;
}

/// The classes at `index`, with the type that they had in Python, or else the one that their spelling tells.
Tensor labels_at(const Tensor& index, const std::vector<std::string>& classes, std::string_view type) {
  const auto among = [&](const Tensor& labels) { return take_nearest(labels, index, 0); };
  if (type == "bool")
    return among(constants(
               index, classes.size(),
               [&](size_t i) {
                 return is_one_of(classes[i], {"true", "1"});
               },
               Type::integer)) > 0;
  if (type.starts_with("float")) {
    const auto number = [&](size_t i) { return parse_plain_number(classes[i], '.').value_or(NAN); };
    return among(constants(index, classes.size(), number, type == "float64" ? Type::float64 : Type::real));
  }
  const std::vector<double> numbers = whole_numbers(classes);
  const bool is_text = numbers.empty() || type == "str" || type == "bytes";
  return among(is_text ? constant(nodes_of(index), {.numbers = {}, .texts = classes}, {std::ssize(classes)}, Type::text)
                       : constants(index, numbers, Type::integer));
}

class Outputs {
 public:
  Outputs(const Figures& figures, const ExportOptions& options, const EncodedRow& row, const MixedForecast& mixed)
      : figures_(figures),
        model_(figures.model()),
        head_(model_.features),
        row_(row),
        mixed_(mixed),
        bundles_(bundles_of(model_.features, row.ports.front().is_list)),
        uncertainty_(options.uncertainty) {
    if (options.interval) {
      intervals_.emplace(model_.conformal, level_ = *options.interval);
      coverage_ =
          fmt::format("{} {:g}% of rows", model_.conformal.exact ? "at least" : "about", 100 * *options.interval);
    }
    head_.classes > 0 ? add_classes() : add_values();
  }

  const std::vector<Port>& ports() const { return ports_; }

 private:
  Tensor by_target(const Figures::Of& of) const { return figures_.list(mixed_.means, head_.targets, of); }
  /// NaN in a group that has too few held-out rows.
  double worst_covered(const Model& own, size_t target) const {
    return Intervals::possible(own.conformal, level_) ? Intervals(own.conformal, level_).threshold(target) : NAN;
  }
  Tensor if_usable(const Tensor& x) const { return row_.is_usable ? where(*row_.is_usable, x, NAN) : x; }

  void add(const std::string& suffix, const Tensor& all, const std::string& meaning) {
    for (const Bundle& bundle : bundles_)
      ports_.push_back({bundle.name + suffix, bundle.part_of(all, head_.targets), meaning});
  }

  Tensor scales() const {
    return by_target([](const Model& own, size_t target) { return own.features.target(target).scaling.scale; });
  }

  /// As FeatureColumn::decoded.
  Tensor decoded(const Tensor& scaled) const {
    const Tensor learned = scaled * scales() + by_target([](const Model& own, size_t target) {
                             return own.features.target(target).scaling.shift;
                           });
    return model_.features.log_target() ? exp(learned) : learned;
  }

  void add_in_units(const std::string& suffix, const Tensor& values, const std::string& meaning) {
    const Tensor all = if_usable(values);
    for (const Bundle& bundle : bundles_) {
      bool narrow = true;
      for (size_t target = bundle.first; target < bundle.first + bundle.count; ++target)
        narrow = narrow && suits_float(model_.features.target(target).linear_scaling());
      const Tensor own = bundle.part_of(all, head_.targets);
      ports_.push_back({bundle.name + suffix, narrow ? cast(own, Type::real) : own, meaning});
    }
  }

  Tensor quantile(size_t level) const {
    return pick(*mixed_.quantiles, head_.targets, [&](size_t target) { return target * head_.levels + level; });
  }

  struct Spreads {
    Tensor whole, model, noise;
  };

  /// In the targets' units, from scaled variances. Under `log_target` they are a lognormal's.
  Spreads spreads_of(const Tensor& model, const Tensor& noise) const {
    if (!model_.features.log_target())
      return {sqrt(model + noise) * scales(), sqrt(model) * scales(), sqrt(noise) * scales()};
    const Tensor of_model = exp(model * scales() * scales());
    const Tensor of_both = of_model * exp(noise * scales() * scales());
    const Tensor mean = decoded(mixed_.means) * sqrt(of_both);
    return {mean * sqrt(of_both - 1), mean * sqrt(of_model - 1), mean * sqrt(of_both - of_model)};
  }

  void add_values() {
    const Tensor& mean = mixed_.means;
    const Tensor model_variance = maximum(*mixed_.mean_squares - mean * mean, 0);
    const Tensor noise =
        by_target([](const Model& own, size_t target) { return own.noise[target] * own.noise[target]; });
    // Even a constant noise is an output for each row.
    const Tensor noise_variance = mixed_.scatter ? *mixed_.scatter * noise : mean * 0 + noise;
    const Spreads spreads = spreads_of(model_variance, noise_variance);

    add_in_units("", decoded(mean), model_.features.log_target() ? "The predicted median" : "The prediction");
    add_in_units("_std", spreads.whole, "The whole predictive spread");
    const std::vector<double> levels = quantile_levels(head_.objective);
    for (size_t i = 0; i < levels.size(); ++i)
      add_in_units(fmt::format("_q{}", levels[i]), decoded(quantile(i)), fmt::format("The {} quantile", levels[i]));
    if (intervals_) add_bounds(sqrt(model_variance + noise_variance));
    if (!uncertainty_) return;
    add_in_units("_std_model", spreads.model, "The part of the spread that is disagreement");
    add_in_units("_std_noise", spreads.noise, "The part of the spread that is noise");
  }

  void add_bounds(const Tensor& spread) {
    const Tensor& mean = mixed_.means;
    const auto reach = [&](const Tensor& distance) { return maximum(distance, spread * Intervals::kLeastReach); };
    const bool sided = head_.brackets_median();
    const Tensor threshold = by_target([&](const Model& own, size_t target) { return worst_covered(own, target); });
    const Tensor lower = mean - threshold * (sided ? reach(mean - quantile(0)) : spread);
    const Tensor upper = mean + threshold * (sided ? reach(quantile(head_.levels - 1) - mean) : spread);
    const std::string meaning = " end of an interval that covers " + coverage_;
    add_in_units("_lower", decoded(has_log_link(head_.objective.loss) ? where(lower < 0, 0, lower) : lower),
                 "The lower" + meaning);
    add_in_units("_upper", decoded(upper), "The upper" + meaning);
  }

  std::vector<std::string> classes_of(const Bundle& bundle) const {
    std::vector<std::string> all;
    for (size_t target = bundle.first; target < bundle.first + bundle.count; ++target)
      std::ranges::copy(model_.features.classes(target), std::back_inserter(all));
    return all;
  }

  std::string class_type_of(const Bundle& bundle) const {
    // With groups a row may have no label, and what stands for that must be no class.
    if (figures_.has_groups() && std::ranges::count(classes_of(bundle), "-1") > 0) return "str";
    if (model_.class_types.empty()) return "";
    if (figures_.has_groups() && model_.class_types[bundle.first] == "bool") return "";
    const auto own = std::span(model_.class_types).subspan(bundle.first, bundle.count);
    return std::ranges::count(own, own.front()) == std::ssize(own) ? own.front() : "";
  }

  /// 1 where the second class's probability reaches the threshold, and otherwise 0.
  Tensor by_threshold() const {
    const Tensor second = pick(mixed_.means, head_.targets, [](size_t target) { return 2 * target + 1; });
    return cast(second >= by_target([](const Model& own, size_t target) {
                  return own.thresholds.empty() ? 0.5 : own.thresholds[target];
                }),
                Type::integer);
  }

  void add_classes() {
    const size_t classes = head_.classes;
    const Tensor probabilities = if_usable(mixed_.means);
    const Tensor likeliest = argmax(in_runs(mixed_.means, classes));
    const bool decides = figures_.has_groups() ? model_.features.threshold.is_given() : !model_.thresholds.empty();
    const Tensor predicted = decides ? by_threshold() : likeliest;
    for (const Bundle& bundle : bundles_) {
      Tensor index = bundle.part_of(predicted, head_.targets);
      if (bundle.count > 1)
        index = index + constants(
                            index, bundle.count, [&](size_t target) { return target * classes; }, Type::integer);
      ports_.push_back({bundle.name, labels_at(index, classes_of(bundle), class_type_of(bundle)),
                        decides ? "The class that the threshold decides" : "The likeliest class"});
    }
    for (const Bundle& bundle : bundles_) {
      ports_.push_back({bundle.name + "_p", cast(bundle.part_of(probabilities, head_.targets), Type::real),
                        "The probabilities of " + list_excerpts(classes_of(bundle), 20)});
    }
    if (intervals_) {
      const Tensor threshold = figures_.list(
          probabilities, head_.means, [&](const Model& own, size_t i) { return worst_covered(own, i / classes); });
      const Tensor is_likeliest =
          equal(pick(likeliest, head_.means, [&](size_t i) { return i / classes; }),
                constants(
                    likeliest, head_.means, [&](size_t i) { return i % classes; }, Type::integer));
      const Tensor in_set = (1 - probabilities <= threshold) | is_likeliest;
      add("_set", figures_.has_groups() ? in_set & (threshold > -1) : in_set,
          "Whether each class is in a set that covers " + coverage_);
    }
    if (!uncertainty_) return;
    const Tensor entropy = entropy_of(probabilities, classes);
    add("_entropy", cast(maximum(entropy, 0), Type::real), "Of the probabilities, in nats");
    add("_mutual_information", cast(maximum(entropy - *mixed_.scatter, 0), Type::real),
        "The part of the entropy that is disagreement");
  }

  const Figures& figures_;
  const Model& model_;
  Head head_;
  const EncodedRow& row_;
  const MixedForecast& mixed_;
  std::vector<Bundle> bundles_;
  bool uncertainty_;
  std::optional<Intervals> intervals_;
  double level_ = 0;
  std::string coverage_;
  std::vector<Port> ports_;
};

}  // namespace

std::vector<Port> output_ports(const Figures& figures, const ExportOptions& options, const EncodedRow& row,
                               const MixedForecast& mixed) {
  return Outputs(figures, options, row, mixed).ports();
}

}  // namespace manyfit::portable
