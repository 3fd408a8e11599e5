#include "lib/io/table/match.hpp"

#include <algorithm>

#include "lib/core/fail.hpp"
#include "lib/core/vectors.hpp"
#include "lib/io/cells/text.hpp"

namespace manyfit {
namespace {

using Need = Schema::Need;

std::vector<std::string> absent_names(const Schema& schema, const Places& places) {
  std::vector<std::string> absent;
  for (size_t i = 0; i < places.size(); ++i) {
    if (!places[i] && schema.columns[i].need == Need::required) absent.push_back(schema.columns[i].name);
  }
  return absent;
}

}  // namespace

Places match_by_name(const Schema& schema, const NameIndex& new_names, std::string_view table) {
  const auto trained = collect<std::string>(schema.columns, &Schema::Column::name);
  const NameIndex old_names(trained);

  Places places(schema.columns.size());
  for (size_t i = 0; i < places.size(); ++i) {
    if (schema.columns[i].need == Need::unused) continue;
    places[i] = new_names.find(trained[i]);
    // With both x and X in training, neither may stand in for the other.
    if (places[i] && old_names.find(new_names.names()[*places[i]]) != i) places[i].reset();
  }
  if (const std::vector<std::string> absent = absent_names(schema, places); !absent.empty()) {
    refuse("{} lacks the column{} {}, which the model needs.{}", table, absent.size() == 1 ? "" : "s",
           list_excerpts(absent), new_names.help_for(absent[0]));
  }
  return places;
}

Places match_by_position(const Schema& schema, size_t count, size_t labels, std::string_view table) {
  const auto is_target = [](const Schema::Column& column) { return column.target; };
  const auto is_input = [](const Schema::Column& column) { return !column.target && column.need != Need::unused; };
  const size_t all = schema.columns.size();
  const size_t targets = std::ranges::count_if(schema.columns, is_target);
  const size_t inputs = std::ranges::count_if(schema.columns, is_input);
  if (labels != 0 && labels != targets)
    refuse("The labels have {}, and the model has {}.", counted(labels, "column"), counted(targets, "target"));

  // Targets that came in an array of their own are not expected among the features.
  const bool trained_with_labels = all > 0 && schema.columns.front().name == positional_name(0) &&
                                   schema.columns.back().target && schema.columns.back().name.starts_with('y');
  const bool with_targets = count == all && labels == 0 && !trained_with_labels;
  if (!with_targets && count != all - targets && count != inputs) {
    refuse("{} has {} without names, and the model expects {}{}.", table, counted(count, "column"), all - targets,
           trained_with_labels
               ? ""
               : fmt::format(", or {} with its targets. If its first row holds names, give ⟦header=true⟧", all));
  }

  Places places(all);
  size_t next = 0;
  size_t next_label = count;
  for (size_t i = 0; i < all; ++i) {
    const Schema::Column& column = schema.columns[i];
    if (column.target && labels > 0) {
      places[i] = next_label++;
    } else if (with_targets || (!column.target && (count == all - targets || is_input(column)))) {
      places[i] = next++;
    }
    if (column.need == Need::unused) places[i].reset();
  }
  if (const std::vector<std::string> absent = absent_names(schema, places); !absent.empty()) {
    refuse("{} has no column for the target {}. For an array, give ⟦labels⟧.", table, list_excerpts(absent));
  }
  return places;
}

}  // namespace manyfit
