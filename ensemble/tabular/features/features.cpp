#include "ensemble/tabular/features/features.hpp"

#include <algorithm>
#include <map>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "lib/core/vectors.hpp"
#include "lib/io/cells/text.hpp"

namespace manyfit {

constexpr size_t kMostShown = 5;

InputCounts FeatureColumn::inputs() const {
  if (role != Role::feature) return {};
  const int indicators = has_indicator ? 1 : 0;
  if (type != ColumnType::category) return {.numbers = 1, .flags = 2 * static_cast<int>(periods.size()) + indicators};
  const int choices = static_cast<int>(categories.size()) + (has_other ? 1 : 0) + indicators;
  return embedded ? InputCounts{.codes = 1, .entries = choices} : InputCounts{.flags = choices};
}

void Surprises::add(const Surprises& other) {
  for (const std::string& guess : other.guesses) {
    if (guesses.size() < kMostShown && std::ranges::find(guesses, guess) == guesses.end()) guesses.push_back(guess);
  }
  undivided = std::max(undivided, other.undivided);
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
  if (undivided > 0) {
    message += fmt::format(
        "{}The inputs are fractions between -1 and 1, and training had whole numbers up to {}. Give them in the units "
        "of training: the model scales them itself.",
        message.empty() ? "" : " ", undivided);
  }
  if (guesses.empty()) return message;
  return fmt::format("{}{}In reading: {}.", message, message.empty() ? "" : " ", fmt::join(guesses, "; "));
}

InputCounts Features::input_counts() const {
  InputCounts all{.entries = 1};  // the first stands for a category that is not known
  for (const FeatureColumn& column : columns) {
    const InputCounts own = column.inputs();
    all = {all.numbers + own.numbers, all.flags + own.flags, all.codes + own.codes, all.entries + own.entries};
  }
  return all;
}

std::vector<InputPlace> Features::input_places() const {
  const InputCounts all = input_counts();
  InputPlace next{0, static_cast<size_t>(all.numbers), static_cast<size_t>(all.numbers + all.flags), 1};
  std::vector<InputPlace> places;
  for (const FeatureColumn& column : columns) {
    places.push_back(next);
    const InputCounts own = column.inputs();
    next = {next.number + own.numbers, next.flag + own.flags, next.code + own.codes, next.entry + own.entries};
  }
  return places;
}

size_t Features::outputs() const {
  return objective.link() == Link::softmax ? classes().size() : targets.size() * objective.parts();
}

std::optional<size_t> Features::weight_column() const {
  const auto found = std::ranges::find(columns, Role::weight, &FeatureColumn::role);
  return found == columns.end() ? std::nullopt : std::optional<size_t>(found - columns.begin());
}

std::optional<size_t> Features::offset_column() const {
  const auto found = std::ranges::find_if(columns, &FeatureColumn::shifts_outputs);
  return found == columns.end() ? std::nullopt : std::optional<size_t>(found - columns.begin());
}

std::optional<size_t> Features::per_column() const {
  const auto found = std::ranges::find(columns, Role::per, &FeatureColumn::role);
  return found == columns.end() ? std::nullopt : std::optional<size_t>(found - columns.begin());
}

std::vector<std::string> Features::target_names() const {
  return collect<std::string>(targets, [&](const size_t position) { return columns[position].name; });
}

Schema Features::schema(Encode what) const {
  Schema schema{{}, missing_marks, decimal, encoding.name};
  if (arrangement) schema.row_shape = arrangement->shape;
  for (const FeatureColumn& column : columns) {
    const bool is_target = column.role == Role::target;
    const bool labelled = what == Encode::inputs_and_targets;
    Schema::Need need = column.role == Role::weight && labelled ? Schema::Need::optional : Schema::Need::unused;
    if (column.role == Role::feature || column.role == Role::per || column.shifts_outputs() || (is_target && labelled))
      need = Schema::Need::required;
    schema.columns.push_back({column.name, column.type, need, is_target, column.unit, column.date_order});
  }
  return schema;
}

}  // namespace manyfit
