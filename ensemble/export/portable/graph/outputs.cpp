// A Prediction, with its intervals, on Values.
#include <algorithm>
#include <cmath>
#include <set>
#include <span>

#include <fmt/format.h>

#include "ensemble/export/portable/graph/members.hpp"
#include "ensemble/prediction/prediction.hpp"
#include "ensemble/prediction/prediction_csv.hpp"
#include "lib/core/vectors.hpp"
#include "lib/io/cells/numbers.hpp"
#include "lib/io/cells/text.hpp"

namespace manyfit::portable {
namespace {

/// Targets that share their outputs: all that came as one array of labels, and otherwise each by itself.
struct Group {
  std::string name;
  size_t first;
  size_t count;

  /// Its part of a value that has equally many elements for each of all `targets`.
  Value part_of(const Value& all, size_t targets) const {
    const size_t each = all->width / targets;
    return slice(all, first * each, count * each);
  }
};

std::vector<Group> groups_of(const Features& features, bool takes_array) {
  std::vector<Group> groups;
  bool numbered = takes_array;
  for (const std::string& name : features.target_names()) {
    numbered = numbered && name == fmt::format("y{}", groups.size() + 1);
    groups.push_back({name, groups.size(), 1});
  }
  return numbered && groups.size() > 1 ? std::vector<Group>{{"y", 0, groups.size()}} : groups;
}

Value constants(size_t count, const std::function<double(size_t)>& of) {
  std::vector<double> values(count);
  for (size_t i = 0; i < count; ++i) values[i] = of(i);
  return Value(values);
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
Value labels_at(const Value& index, const std::vector<std::string>& classes, std::string_view type) {
  if (type == "bool") {
    const Value truths = constants(classes.size(), [&](size_t i) { return is_one_of(classes[i], {"true", "1"}); });
    return Value(0) < fetch(truths, index);
  }
  if (type.starts_with("float")) {
    const auto number = [&](size_t i) { return parse_plain_number(classes[i], '.').value_or(NAN); };
    return fetch(cast(constants(classes.size(), number), type == "float64" ? Type::float64 : Type::float32), index);
  }
  const std::vector<double> numbers = whole_numbers(classes);
  const bool is_text = numbers.empty() || type == "str" || type == "bytes";
  return fetch(is_text ? texts(classes) : cast(Value(numbers), Type::integer), index);
}

class Outputs {
 public:
  Outputs(const Model& model, const ExportOptions& options, const EncodedRow& row, const MixedForecast& mixed)
      : model_(model),
        head_(model.features),
        row_(row),
        mixed_(mixed),
        groups_(groups_of(model.features, row.ports.front().is_list)),
        uncertainty_(options.uncertainty) {
    if (options.interval) {
      intervals_.emplace(model.conformal, *options.interval);
      coverage_ =
          fmt::format("{} {:g}% of rows", model.conformal.exact ? "at least" : "about", 100 * *options.interval);
    }
    head_.classes > 0 ? add_classes() : add_values();
  }

  const std::vector<Port>& ports() const { return ports_; }

 private:
  Value by_target(const std::function<double(size_t)>& of) const { return constants(head_.targets, of); }
  Scaling scaling(size_t target) const { return model_.features.target(target).scaling; }

  void add(const std::string& suffix, const Value& all, const std::string& meaning) {
    for (const Group& group : groups_)
      ports_.push_back({group.name + suffix, group.part_of(all, head_.targets), meaning});
  }

  /// Brings scaled values back to the targets' units. A spread is not shifted.
  void add_in_units(const std::string& suffix, const Value& scaled, const std::string& meaning,
                    bool is_spread = false) {
    Value all = scaled * by_target([&](size_t target) { return scaling(target).scale; });
    if (!is_spread) all = all + by_target([&](size_t target) { return scaling(target).shift; });
    if (row_.offset_is_usable) all = select(*row_.offset_is_usable, all, Value(NAN));
    for (const Group& group : groups_) {
      bool narrow = true;
      for (size_t target = group.first; target < group.first + group.count; ++target)
        narrow = narrow && suits_float(scaling(target));
      const Value own = group.part_of(all, head_.targets);
      ports_.push_back({group.name + suffix, narrow ? cast(own, Type::float32) : own, meaning});
    }
  }

  Value quantile(size_t level) const {
    return pick(*mixed_.quantiles, head_.targets, [&](size_t target) { return target * head_.levels + level; });
  }

  void add_values() {
    const Value& mean = mixed_.means;
    const Value model_variance = at_least(*mixed_.mean_squares - mean * mean, Value(0));
    const Value noise = by_target([&](size_t target) { return model_.noise[target] * model_.noise[target]; });
    // Even a constant noise is an output for each row.
    const Value noise_variance = mixed_.scatter ? *mixed_.scatter * noise : mean * Value(0) + noise;
    const Value spread = sqrt(model_variance + noise_variance);

    add_in_units("", mean, "The prediction");
    add_in_units("_std", spread, "The whole predictive spread", true);
    const std::vector<double> levels = quantile_levels(head_.objective);
    for (size_t i = 0; i < levels.size(); ++i)
      add_in_units(fmt::format("_q{}", levels[i]), quantile(i), fmt::format("The {} quantile", levels[i]));
    if (intervals_) add_bounds(spread);
    if (!uncertainty_) return;
    add_in_units("_std_model", sqrt(model_variance), "The part of the spread that is disagreement", true);
    add_in_units("_std_noise", sqrt(noise_variance), "The part of the spread that is noise", true);
  }

  void add_bounds(const Value& spread) {
    const Value& mean = mixed_.means;
    const auto reach = [&](const Value& distance) {
      return at_least(distance, spread * Value(Intervals::kLeastReach));
    };
    const bool sided = head_.brackets_median();
    const Value threshold = by_target([&](size_t target) { return intervals_->threshold(target); });
    const Value lower = mean - threshold * (sided ? reach(mean - quantile(0)) : spread);
    const Value upper = mean + threshold * (sided ? reach(quantile(head_.levels - 1) - mean) : spread);
    const std::string meaning = " end of an interval that covers " + coverage_;
    add_in_units("_lower", has_log_link(head_.objective.loss) ? at_least(lower, Value(0)) : lower,
                 "The lower" + meaning);
    add_in_units("_upper", upper, "The upper" + meaning);
  }

  std::vector<std::string> classes_of(const Group& group) const {
    std::vector<std::string> all;
    for (size_t target = group.first; target < group.first + group.count; ++target)
      std::ranges::copy(model_.features.classes(target), std::back_inserter(all));
    return all;
  }

  std::string class_type_of(const Group& group) const {
    if (model_.class_types.empty()) return "";
    const auto own = std::span(model_.class_types).subspan(group.first, group.count);
    return std::ranges::count(own, own.front()) == std::ssize(own) ? own.front() : "";
  }

  void add_classes() {
    const size_t classes = head_.classes;
    const Value& probabilities = mixed_.means;
    const Value likeliest = argmax(probabilities, classes);
    for (const Group& group : groups_) {
      Value index = group.part_of(likeliest, head_.targets);
      if (group.count > 1) index = index + constants(group.count, [&](size_t target) { return target * classes; });
      ports_.push_back({group.name, labels_at(index, classes_of(group), class_type_of(group)), "The likeliest class"});
    }
    for (const Group& group : groups_) {
      ports_.push_back({group.name + "_p", cast(group.part_of(probabilities, head_.targets), Type::float32),
                        "The probabilities of " + list_excerpts(classes_of(group), 20)});
    }
    if (intervals_) {
      const Value threshold = constants(head_.means, [&](size_t i) { return intervals_->threshold(i / classes); });
      const Value is_likeliest = equal(pick(likeliest, head_.means, [&](size_t i) { return i / classes; }),
                                       constants(head_.means, [&](size_t i) { return i % classes; }));
      add("_set", either(Value(1) - probabilities <= threshold, is_likeliest),
          "Whether each class is in a set that covers " + coverage_);
    }
    if (!uncertainty_) return;
    const Value entropy = entropy_of(probabilities, classes);
    add("_entropy", cast(at_least(entropy, Value(0)), Type::float32), "Of the probabilities, in nats");
    add("_mutual_information", cast(at_least(entropy - *mixed_.scatter, Value(0)), Type::float32),
        "The part of the entropy that is disagreement");
  }

  const Model& model_;
  Head head_;
  const EncodedRow& row_;
  const MixedForecast& mixed_;
  std::vector<Group> groups_;
  bool uncertainty_;
  std::optional<Intervals> intervals_;
  std::string coverage_;
  std::vector<Port> ports_;
};

}  // namespace

std::vector<const Node*> Graph::nodes() const { return in_order(collect<Value>(outputs, &Port::value)); }

Graph graph_of(const Model& model, const ExportOptions& options, HasOperator has_operator) {
  const EncodedRow row = encode_row(model.features);
  const MixedForecast mixed = mix_members(model, row, options.uncertainty, has_operator);
  Graph graph{row.ports, Outputs(model, options, row, mixed).ports()};

  // A feature may be called y_std. It keeps its name, since callers know it by that.
  std::set<std::string> taken;
  for (const Port& input : graph.inputs) taken.insert(input.name);
  for (Port& output : graph.outputs) {
    while (!taken.insert(output.name).second) output.name += '_';
  }
  return graph;
}

}  // namespace manyfit::portable
