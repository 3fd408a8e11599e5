#include "ensemble/assessment/profiles.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "lib/core/vectors.hpp"
#include "lib/devices/world.hpp"
#include "lib/math/statistics.hpp"

namespace manyfit {
namespace {

constexpr size_t kGroups = 10;

/// A row's prediction and value in the target's units, and what it counts for. All three are per unit of any exposure.
struct Case {
  const ScoredData* part;
  uint32_t row;
  Outcome outcome;
};

Outcome outcome_of(const ScoredData& part, size_t place, size_t output, double value, double weight) {
  const Features& features = part.features;
  const double predicted = part.forecasts.mean(place, output);
  if (features.task == Task::classification)
    return {predicted, static_cast<size_t>(value) == output ? 1.0 : 0.0, weight};
  const float last = part.data.y[(size_t{part.rows[place]} + 1) * part.data.y_columns - 1];
  const double exposure =
      features.objective.offset ? std::exp(features.columns[*features.offset_column()].scaling.invert(last)) : 1;
  return {features.target(0).decoded(predicted) / exposure, features.target(0).decoded(value) / exposure,
          weight * exposure};
}

std::vector<Case> cases_of(std::span<const ScoredData> parts, size_t output) {
  constexpr size_t kMostCases = 1 << 18;
  size_t rows = 0;
  for (const ScoredData& part : parts) rows += part.rows.size();
  const double drawn = 0x1p32 * kMostCases / static_cast<double>(rows);  // of the values that a hash can have
  std::vector<Case> cases;
  for (uint32_t seen = 0; const ScoredData& part : parts) {
    part.truth.for_each(0, [&](size_t place, double value, double weight) {
      if (scramble(++seen, 0, 0) < drawn && std::isfinite(part.forecasts.mean(place, output)))
        cases.push_back({&part, part.rows[place], outcome_of(part, place, output, value, weight)});
    });
  }
  return cases;
}

class BinSums {
 public:
  void add(double value, const Outcome& outcome) {
    value_.add(value, outcome.rows);
    claimed_.add(outcome.claimed, outcome.rows);
    observed_.add(outcome.observed, outcome.rows);
    weight_ += outcome.rows;
    ++rows_;
  }

  /// A bin of very few rows would disclose them.
  void append_to(std::vector<Bin>& bins, double total, std::optional<double> value = {}) const {
    constexpr size_t kLeastRows = 5;
    const Outcome outcome{claimed_.value().value_or(NAN), observed_.value().value_or(NAN), weight_ / total};
    if (rows_ >= kLeastRows && std::isfinite(outcome.claimed + outcome.observed + outcome.rows))
      bins.push_back({value.value_or(value_.value().value_or(NAN)), outcome});
  }

 private:
  Mean value_, claimed_, observed_;
  double weight_ = 0;
  size_t rows_ = 0;
};

double total_of(std::span<const Case> cases) {
  double total = 0;
  for (const Case& own : cases) total += own.outcome.rows;
  return total;
}

/// Where groups of equal weight end, going by some of the values. A value that many rows share has a group to itself.
std::vector<double> edges_of(std::span<const double> values, std::span<const Case> cases) {
  constexpr size_t kEnough = 4096;
  constexpr size_t kRowsInGroup = 20;
  std::vector<std::pair<double, double>> sorted;
  double total = 0;
  for (size_t i = 0; i < values.size(); i += 1 + values.size() / kEnough) {
    if (std::isnan(values[i])) continue;
    sorted.emplace_back(values[i], cases[i].outcome.rows);
    total += cases[i].outcome.rows;
  }
  std::ranges::sort(sorted);
  std::vector<std::pair<double, double>> distinct;
  for (const auto& [value, weight] : sorted) {
    if (distinct.empty() || distinct.back().first != value) distinct.emplace_back(value, 0);
    distinct.back().second += weight;
  }
  const size_t groups = std::clamp<size_t>(sorted.size() / kRowsInGroup, 2, kGroups);
  const double each = distinct.size() <= groups ? 0 : total / static_cast<double>(groups);
  std::vector<double> edges;
  double below = 0;
  double due = each;
  for (size_t i = 0; i + 1 < distinct.size(); ++i) {
    below += distinct[i].second;
    const double middle_of_next = below + distinct[i + 1].second / 2;
    if (middle_of_next < due) continue;
    edges.push_back(distinct[i].first);
    if (each > 0) due = each * (std::floor(middle_of_next / each) + 1);
  }
  return edges;
}

std::vector<Bin> bins_of_numbers(std::span<const double> values, std::span<const Case> cases) {
  const std::vector<double> edges = edges_of(values, cases);
  std::vector<BinSums> sums(edges.size() + 2);  // the last for the missing
  for (size_t i = 0; i < values.size(); ++i) {
    BinSums& own =
        std::isnan(values[i]) ? sums.back() : sums[std::ranges::lower_bound(edges, values[i]) - edges.begin()];
    own.add(values[i], cases[i].outcome);
  }
  std::vector<Bin> bins;
  for (const double total = total_of(cases); const BinSums& own : sums) own.append_to(bins, total);
  return bins;
}

/// The commonest, then all others as the category `rest`, and then the missing.
std::vector<Bin> bins_of_categories(std::span<const double> values, std::span<const Case> cases, size_t rest) {
  constexpr size_t kMostShown = 8;
  const size_t missing = rest + 1;
  const auto place_of = [&](double value) { return std::isnan(value) ? missing : static_cast<size_t>(value); };
  std::vector<double> weights(missing + 1);
  for (size_t i = 0; i < values.size(); ++i) weights[place_of(values[i])] += cases[i].outcome.rows;
  std::vector<size_t> shown = indices(rest);
  std::ranges::stable_sort(shown, std::greater(), [&](size_t category) { return weights[category]; });
  shown.resize(std::min(rest, kMostShown));

  std::map<size_t, BinSums> sums{{missing, {}}};
  for (const size_t category : shown) sums[category] = {};
  for (size_t i = 0; i < values.size(); ++i)
    sums[sums.contains(place_of(values[i])) ? place_of(values[i]) : rest].add(0, cases[i].outcome);
  std::vector<Bin> bins;
  for (const double total = total_of(cases); const auto& [place, own] : sums)
    own.append_to(bins, total, place == missing ? NAN : static_cast<double>(place));
  return bins;
}

/// A cell, read back from a row's inputs: a number, or a category's position. Rare and unknown categories come last.
double cell_in(const FeatureColumn& column, InputPlace place, const Numbers& row) {
  const InputCounts counts = column.inputs();
  if (column.type != ColumnType::category) {
    const bool is_missing = column.has_indicator && row.at(0, place.flag + counts.flags - 1) != 0;
    return is_missing ? NAN : column.warp.invert(column.scaling.invert(row.at(0, place.number)));
  }
  const size_t choices = counts.flags + counts.entries;
  size_t choice = column.embedded ? static_cast<size_t>(row.at(0, place.code)) - place.entry : 0;
  while (!column.embedded && choice < choices && row.at(0, place.flag + choice) == 0) ++choice;
  if (column.has_indicator && choice + 1 == choices) return NAN;
  return static_cast<double>(std::min(choice, column.categories.size()));
}

class Profiler {
 public:
  explicit Profiler(const Features& features)
      : features_(features), inputs_(features.inputs()), places_(features.input_places()) {}

  Profile profile(size_t position, std::span<const Case> cases) const {
    std::vector values = collect<double>(cases, [&](const Case& own) {
      const Dataset& data = own.part->data;
      if (!data.held.has(own.row)) return 0.0;
      return cell_in(own.part->features.columns[position], places_[position],
                     data.x + (own.row - data.held.first) * inputs_);
    });
    if (!cases.empty() && cases.front().part->data.is_divided()) world().sum(std::span(values));
    const FeatureColumn& column = features_.columns[position];
    return {position, column.type == ColumnType::category ? bins_of_categories(values, cases, column.categories.size())
                                                          : bins_of_numbers(values, cases)};
  }

 private:
  const Features& features_;
  size_t inputs_;
  std::vector<InputPlace> places_;
};

/// The variance of the prediction between the bins.
double swing_of(const Profile& profile) {
  Mean mean;
  Mean variance;
  for (const Bin& bin : profile.bins) mean.add(bin.outcome.claimed, bin.outcome.rows);
  for (const Bin& bin : profile.bins) variance.add(square(bin.outcome.claimed - *mean.value()), bin.outcome.rows);
  return variance.value().value_or(0);
}

/// Some rows choose the features, and then all are counted.
std::vector<Profile> profiles_of(const Features& features, const std::vector<Case>& cases) {
  constexpr size_t kCellsToChoose = 1 << 17;
  constexpr size_t kLeastRows = 128;
  const Profiler profiler(features);
  const auto columns =
      indices_where(features.columns.size(), [&](size_t i) { return features.columns[i].role == Role::feature; });
  const RowList places = thinned(row_range(0, cases.size()), std::max(kLeastRows, kCellsToChoose / columns.size()));
  const auto some = collect<Case>(places, [&](uint32_t place) { return cases[place]; });
  auto swings = collect<std::pair<double, size_t>>(
      columns, [&](size_t column) { return std::pair(-swing_of(profiler.profile(column, some)), column); });
  std::ranges::sort(swings);
  swings.resize(std::min(swings.size(), Profile::kMostFeatures));
  auto profiles = collect<Profile>(swings, [&](const auto& own) { return profiler.profile(own.second, cases); });
  std::erase_if(profiles, [](const Profile& profile) { return profile.bins.size() < 2; });
  return profiles;
}

}  // namespace

void add_profiles(std::span<const ScoredData> parts, Diagnostics& diagnostics) {
  const Features& features = parts.front().features;
  const std::vector<ClassTally>& tallies = diagnostics.tallies;
  if (features.classes().size() > 2) {
    diagnostics.profiled = std::ranges::max_element(tallies, {}, &ClassTally::actual) - tallies.begin();
  } else if (features.task == Task::classification) {
    diagnostics.profiled = features.targets.size() == 1 && !diagnostics.gains.empty() ? diagnostics.gains[0].output : 1;
  }
  const std::vector<Case> cases = cases_of(parts, diagnostics.profiled);
  if (features.task == Task::regression)
    diagnostics.lift =
        bins_of_numbers(collect<double>(cases, [](const Case& own) { return own.outcome.claimed; }), cases);
  if (!features.arrangement) diagnostics.profiles = profiles_of(features, cases);
}

}  // namespace manyfit
