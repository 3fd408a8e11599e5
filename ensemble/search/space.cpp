#include "ensemble/search/space.hpp"

#include <algorithm>
#include <cmath>

#include "ensemble/options/networks.hpp"
#include "ensemble/options/operations.hpp"
#include "ensemble/options/option_text.hpp"
#include "ensemble/tabular/recipe.hpp"
#include "lib/core/fail.hpp"
#include "lib/core/permutation.hpp"
#include "lib/nn/layers.hpp"

namespace manyfit {
namespace {

/// The settings that are no options.
bool reshapes_hidden(std::string_view name) { return name == "width" || name == "depth"; }

/// Every setting that can vary, with a value of its type.
const Settings& examples() {
  static const Settings kExamples = [] {
    Settings settings = settings_of(with_recipe({}), 0);
    settings["width"] = settings["depth"] = 1;
    settings["network"] = "";
    return settings;
  }();
  return kExamples;
}

std::string known_name(std::string_view given) {
  std::vector<std::string_view> names;
  for (const auto& [name, example] : examples()) names.push_back(name);
  return std::string(names[find_choice("A setting to vary", given, names)]);
}

/// The value with its option's type and usual spelling.
Setting parse_setting(const std::string& name, std::string_view text) {
  if (!reshapes_hidden(name)) {
    Options options;
    options.set(name, text);
    if (list_lengths(options).at(name) > 1) refuse("A trial has one {}, not the list '{}'.", name, text);
    return settings_of(options, 0).at(name);
  }
  int count = 0;
  parse(name, text, count);
  const auto [least, most] =
      name == "width" ? std::pair(1, graph::Layers::kMaxWidth) : std::pair(0, graph::Layers::kMaxDepth - 1);
  if (count < least || count > most) refuse("{} must be from {} to {}, not {}.", name, least, most, count);
  return count;
}

/// A copy of a member keeps these, since its weights, moments and place in the schedule would mean nothing under
/// others.
bool is_inherited(std::string_view name) {
  return reshapes_hidden(name) || decided_by(name) == Decides::network || decided_by(name) == Decides::trajectory;
}

double unit(uint32_t bits) { return (bits + 0.5) * 0x1p-32; }

/// The digits of `index` in `base`, mirrored at the point, each place with a shuffle of its own (Owen 2017).
double scrambled_radical_inverse(size_t index, uint32_t base, Random random) {
  double position = 0;
  double weight = 1;
  for (uint64_t place = 0; weight > 1e-9; ++place, index /= base) {
    weight /= base;
    position += weight * Permutation(base, random.draw(Purpose::search, place, base))(index % base);
  }
  return position;
}

uint32_t next_prime(uint32_t after) {
  for (uint32_t candidate = after + 1;; ++candidate) {
    uint32_t divisor = 2;
    while (candidate % divisor != 0) ++divisor;
    if (divisor == candidate) return candidate;
  }
}

}  // namespace

Setting Space::Dimension::rounded(double value) const {
  if (whole) return static_cast<int>(std::clamp(std::round(value), low, high));
  // Few digits, so that a value can be read out and typed in; more where the range is narrow.
  const int digits = 4 + static_cast<int>(std::log10(high / (high - low)));
  return std::clamp(parse_number(fmt::format("{:.{}g}", value, digits)).value_or(value), low, high);
}

Setting Space::Dimension::at(double position) const {
  if (!values.empty()) return values[static_cast<size_t>(position * static_cast<double>(values.size()))];
  const double from = whole ? low - 0.5 : low;  // so that the ends are as likely as their neighbours
  const double to = whole ? high + 0.5 : high;
  return rounded(logarithmic ? from * std::pow(to / from, position) : std::lerp(from, to, position));
}

Setting Space::Dimension::near(const Setting& value, bool up) const {
  if (!values.empty()) {
    const auto place = std::ranges::find(values, value) - values.begin();
    return values[std::clamp<ptrdiff_t>(place + (up ? 1 : -1), 0, std::ssize(values) - 1)];
  }
  const double now = whole ? std::get<int>(value) : std::get<double>(value);
  const double step = logarithmic ? now * (up ? 0.25 : 0.2) : (high - low) / 10;
  return rounded(now + (up ? 1 : -1) * (whole ? std::max(step, 1.0) : step));
}

Space::Dimension Space::parse_dimension(const Vary& vary) {
  Dimension dimension{known_name(vary.name)};
  const std::string& name = dimension.name;
  if (vary.values.empty())
    refuse("⟦vary⟧ has no values for {}. Give a list such as 1/2, or a range such as 1:2.", name);
  const Setting& example = examples().at(name);
  if (name == "network") {
    for (const std::string& network : named_networks({.vary = {vary}})) dimension.values.emplace_back(network);
    return dimension;
  }
  // Commas are not taken as slashes, since 0,01 may be one number.
  if (vary.values.find(',') != std::string::npos && !std::holds_alternative<Widths>(example)) {
    std::string mended = vary.values;
    std::erase(mended, ' ');
    const bool is_decimal = std::holds_alternative<double>(example) && mended.find('.') == std::string::npos &&
                            mended.find_first_of(":/") != std::string::npos;
    std::ranges::replace(mended, ',', is_decimal ? '.' : '/');
    refuse(
        "The values of {0} take no commas: slashes part a list, and the decimal mark is a point. Write ⟦vary={0}={1}⟧",
        name, mended);
  }
  std::vector<std::string> parts = split(vary.values, ':');
  if (parts.size() == 1) {
    for (const std::string& text : split(vary.values, '/')) dimension.values.push_back(parse_setting(name, text));
    return dimension;
  }

  dimension.whole = std::holds_alternative<int>(example);
  if (!dimension.whole && !std::holds_alternative<double>(example)) {
    refuse("{} has no range: give a list with slashes{}.", name, name == "hidden" ? ", or vary width and depth" : "");
  }
  dimension.logarithmic = parts[0] == "log";
  if (dimension.logarithmic) parts.erase(parts.begin());
  if (parts.size() < 2 || parts.size() > 3) {
    refuse("⟦vary={}={}⟧ is not a range. Write LOW:HIGH or log:LOW:HIGH, and add :COUNT for a list.", name,
           vary.values);
  }
  const auto bound = [&](const std::string& text) {
    const Setting value = parse_setting(name, text);
    return dimension.whole ? std::get<int>(value) : std::get<double>(value);
  };
  dimension.low = bound(parts[0]);
  dimension.high = bound(parts[1]);
  if (dimension.low >= dimension.high)
    refuse("⟦vary={}={}⟧ is empty: the first number must be the lower.", name, vary.values);
  if (dimension.logarithmic && dimension.low <= 0)
    refuse("⟦vary={}={}⟧ must start above 0, being logarithmic.", name, vary.values);
  if (parts.size() == 2) return dimension;

  constexpr int kMostPoints = 100'000;
  int count = 0;
  parse("The count of a range", parts[2], count);
  if (count < 2 || count > kMostPoints) refuse("A range makes a list of 2 to {} points, not {}.", kMostPoints, count);
  for (int i = 0; i < count; ++i) {
    const double position = i / (count - 1.0);
    const Setting value =
        dimension.rounded(dimension.logarithmic ? dimension.low * std::pow(dimension.high / dimension.low, position)
                                                : std::lerp(dimension.low, dimension.high, position));
    if (i == 0 || value != dimension.values.back()) dimension.values.push_back(value);
  }
  return dimension;
}

Space::Space(std::span<const Vary> varied, uint64_t seed) : random_{seed} {
  for (const Vary& vary : varied) {
    Dimension dimension = parse_dimension(vary);
    if (varies(dimension.name)) {
      refuse("⟦vary⟧ names {} twice. Give all its values at once.", dimension.name);
    }
    dimensions_.push_back(std::move(dimension));
  }
  if (varies("hidden") && (varies("width") || varies("depth"))) {
    refuse("width and depth change hidden, so vary either hidden or those two.");
  }
}

bool Space::varies(std::string_view name) const { return std::ranges::count(dimensions_, name, &Dimension::name) > 0; }

bool Space::has_ranges() const {
  return std::ranges::any_of(dimensions_, [](const Dimension& dimension) { return dimension.values.empty(); });
}

bool Space::can_mutate() const { return !std::ranges::all_of(dimensions_, is_inherited, &Dimension::name); }

double Space::grid_size() const {
  double size = 1;
  for (const Dimension& dimension : dimensions_) {
    if (dimension.values.empty()) {
      refuse("A grid needs lists, and {} is a range. End it with :5 for five points, or use ⟦search=random⟧.",
             dimension.name);
    }
    size *= static_cast<double>(dimension.values.size());
  }
  return size;
}

Settings Space::grid_point(size_t index) const {
  Settings point;
  for (size_t i = dimensions_.size(); i-- > 0;) {
    const Dimension& dimension = dimensions_[i];
    point[dimension.name] = dimension.values[index % dimension.values.size()];
    index /= dimension.values.size();
  }
  return point;
}

Settings Space::sample(size_t index) const {
  Settings point;
  for (uint32_t base = 1; const Dimension& dimension : dimensions_) {
    base = next_prime(base);
    point[dimension.name] = dimension.at(scrambled_radical_inverse(index, base, random_));
  }
  return point;
}

Settings Space::mutate(Settings point, uint64_t draw) const {
  constexpr double kChanceOfLeap = 0.25;
  for (uint32_t i = 0; i < dimensions_.size(); ++i) {
    const Dimension& dimension = dimensions_[i];
    if (is_inherited(dimension.name)) continue;
    const RandomBlock chance = random_.draw(Purpose::mutation, draw, i);
    Setting& value = point.at(dimension.name);
    value = unit(chance.word[0]) < kChanceOfLeap ? dimension.at(unit(chance.word[1]))
                                                 : dimension.near(value, chance.word[2] % 2 == 0);
  }
  return point;
}

Settings checked_settings(const Settings& settings) {
  Settings all;
  for (const auto& [given, value] : settings) {
    const std::string name = known_name(given);
    all[name] = parse_setting(name, to_string(value));
  }
  return all;
}

Options with_settings(Options options, const Settings& settings, const Widths& usual_hidden) {
  std::optional<int> width;
  std::optional<int> depth;
  for (const auto& [name, value] : checked_settings(settings)) {
    if (reshapes_hidden(name)) {
      (name == "width" ? width : depth) = std::get<int>(value);
    } else {
      options.set(name, to_string(value));
    }
  }
  if (width || depth) {
    Widths hidden = options.hidden ? options.hidden[0] : usual_hidden;
    if (hidden.empty() && !(width && depth))
      refuse("A linear model has no width or depth to change. Vary both, or give ⟦hidden⟧ a layer.");
    if (depth) hidden.resize(*depth, width ? *width : hidden.back());
    if (width) std::ranges::fill(hidden, *width);
    options.hidden = hidden;
  }
  return options;
}

}  // namespace manyfit
