#include <cmath>
#include <map>
#include <utility>

#include "ensemble/tabular/features/targets.hpp"
#include "lib/core/fail.hpp"
#include "lib/io/cells/text.hpp"

namespace manyfit {
namespace {

constexpr size_t kFewestRows = 20;
constexpr double kNearlyAll = 0.995;

/// Short runs of rows from all over the table, which may be sorted.
std::vector<double> sample(const Cells& cells) {
  constexpr size_t kRuns = 32;
  constexpr size_t kRunRows = 16;
  const size_t spacing = std::max(kRunRows, cells.rows() / kRuns);
  std::vector<double> values;
  for (size_t first = 0; first < cells.rows(); first += spacing) {
    const size_t count = std::min(kRunRows, cells.rows() - first);
    values.resize(values.size() + count);
    all_gather(cells).read(first, std::span(values).last(count));
  }
  return values;
}

using Pairs = std::vector<std::pair<double, double>>;

Pairs present_pairs(const std::vector<double>& xs, const std::vector<double>& ys) {
  Pairs pairs;
  pairs.reserve(xs.size());
  for (size_t i = 0; i < xs.size(); ++i) {
    if (!std::isnan(xs[i]) && !std::isnan(ys[i])) pairs.emplace_back(xs[i], ys[i]);
  }
  return pairs;
}

bool lie_on_a_line(const Pairs& pairs) {
  double mean_x = 0;
  double mean_y = 0;
  for (const auto& [x, y] : pairs) {
    mean_x += x - pairs[0].first;
    mean_y += y - pairs[0].second;
  }
  mean_x = pairs[0].first + mean_x / static_cast<double>(pairs.size());
  mean_y = pairs[0].second + mean_y / static_cast<double>(pairs.size());
  double xx = 0;
  double xy = 0;
  double yy = 0;
  for (const auto& [x, y] : pairs) {
    xx += (x - mean_x) * (x - mean_x);
    xy += (x - mean_x) * (y - mean_y);
    yy += (y - mean_y) * (y - mean_y);
  }
  return std::abs(xy) > kNearlyAll * std::sqrt(xx) * std::sqrt(yy);
}

/// Whether the feature is the class under other names: each class has a value of its own in nearly all of its rows.
bool rename_the_classes(const Pairs& pairs, size_t classes) {
  std::map<double, std::map<double, size_t>> counts;
  for (const auto& [value, label] : pairs) {
    ++counts[value][label];
    if (counts.size() > classes) return false;
  }
  size_t agreeing = 0;
  std::map<double, double> value_of_class;
  for (const auto& [value, labels] : counts) {
    const auto& [label, count] = *std::ranges::max_element(labels, {}, [](const auto& entry) { return entry.second; });
    if (!value_of_class.emplace(label, value).second) return false;
    agreeing += count;
  }
  return counts.size() > 1 && 2 * counts.size() < pairs.size() &&
         static_cast<double>(agreeing) >= 0.98 * static_cast<double>(pairs.size());
}

}  // namespace

void warn_of_leaks(const Features& features, std::span<const Column> columns, const Notify& notify) {
  constexpr size_t kMostTargets = 16;
  for (const size_t target : std::span(features.targets).first(std::min(kMostTargets, features.targets.size()))) {
    const std::vector<double> truth = sample(columns[target].cells);
    std::vector<std::string> leaks;
    for (size_t i = 0; i < columns.size(); ++i) {
      if (features.columns[i].role != Role::feature) continue;
      const Pairs pairs = present_pairs(sample(columns[i].cells), truth);
      if (pairs.size() < kFewestRows) continue;
      if (features.task == Task::classification ? rename_the_classes(pairs, features.classes().size())
                                                : !columns[i].labels && lie_on_a_line(pairs)) {
        leaks.push_back(columns[i].name);
      }
    }
    if (leaks.empty()) continue;
    tell(notify,
         "The target {} is all but equal to {}, apart from names or units. If that is not known at the time of "
         "prediction, it leaks the answer: leave it out with ⟦ignore⟧.",
         excerpt(columns[target].name), list_excerpts(leaks));
  }
}

}  // namespace manyfit
