#include "ensemble/features/features.hpp"

#include <algorithm>
#include <array>
#include <map>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "lib/io/cells/text.hpp"

namespace manyfit {

constexpr size_t kMostShown = 5;

Names names_of(Role /*unused*/) {
  static constexpr std::array<std::string_view, 3> kNames{"feature", "target", "ignored"};
  return kNames;
}

size_t FeatureColumn::width() const {
  if (role != Role::feature) return 0;
  const size_t values = type == ColumnType::category ? categories.size() + (has_other ? 1 : 0) : 1 + 2 * periods.size();
  return values + (has_indicator ? 1 : 0);
}

void Surprises::add(const Surprises& other) {
  for (const std::string& guess : other.guesses) {
    if (guesses.size() < kMostShown && std::ranges::find(guesses, guess) == guesses.end()) guesses.push_back(guess);
  }
  std::map<std::string, size_t> places;
  for (size_t i = 0; i < columns.size(); ++i) places.emplace(columns[i].column, i);
  for (const Counts& more : other.columns) {
    const auto [place, is_new] = places.emplace(more.column, columns.size());
    Counts& counts = is_new ? columns.emplace_back(Counts{more.column}) : columns[place->second];
    counts.unseen += more.unseen;
    counts.missing += more.missing;
    counts.extreme += more.extreme;
  }
}

std::string Surprises::message() const {
  std::string message;
  const auto describe = [&](size_t Counts::*kind, std::string_view what) {
    size_t total = 0;
    size_t affected = 0;
    std::string where;
    for (const Counts& counts : columns) {
      if (counts.*kind == 0) continue;
      total += counts.*kind;
      if (++affected > kMostShown) continue;
      where += fmt::format("{}{} in {}", affected > 1 ? ", " : "", counts.*kind, excerpt(counts.column));
    }
    if (affected > kMostShown) where += fmt::format(", and {}", counted(affected - kMostShown, "more column"));
    if (total > 0)
      message += fmt::format("{}{} {} ({})", message.empty() ? "" : "; ", counted(total, "cell"), what, where);
  };
  describe(&Counts::unseen, "with an unseen category");
  describe(&Counts::missing, "missing where training had none missing");
  describe(&Counts::extreme, "far outside the training range");
  if (!message.empty())
    message = fmt::format("Some rows are unlike the training data, so trust their predictions less: {}.", message);
  if (guesses.empty()) return message;
  return fmt::format("{}{}In reading: {}.", message, message.empty() ? "" : " ", fmt::join(guesses, "; "));
}

Features Features::fit(const Table& table, const FeatureOptions& options, const Notify& notify) {
  Features features = choose(table, options, notify);
  features.fit_scaling(table);
  return features;
}

size_t Features::inputs() const {
  size_t count = 0;
  for (const FeatureColumn& column : columns) count += column.width();
  return count;
}

size_t Features::outputs() const { return task == Task::classification ? classes().size() : targets.size(); }

std::vector<std::string> Features::target_names() const {
  std::vector<std::string> names;
  names.reserve(targets.size());
  for (const size_t position : targets) names.push_back(columns[position].name);
  return names;
}

Schema Features::schema(Encode what) const {
  Schema schema{{}, missing_marks, decimal};
  for (const FeatureColumn& column : columns) {
    const bool is_target = column.role == Role::target;
    const bool needed = column.role == Role::feature || (is_target && what == Encode::inputs_and_targets);
    schema.columns.push_back({column.name, column.type, needed ? Schema::Need::required : Schema::Need::unused,
                              is_target, column.unit, column.date_order});
  }
  return schema;
}

}  // namespace manyfit
