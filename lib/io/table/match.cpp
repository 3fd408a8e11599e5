#include "lib/io/table/match.hpp"

#include <algorithm>
#include <functional>
#include <numeric>
#include <set>

#include <fmt/ranges.h>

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

/// How many pieces a row is in, after each of these axes has cut it. In double, since the sizes are the user's.
std::set<double> cuts_of(const std::vector<int64_t>& shape) {
  std::set<double> pieces{1};
  for (const int64_t size : shape) pieces.insert(*pieces.rbegin() * static_cast<double>(size));
  return pieces;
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

Places match_array(const Schema& schema, size_t count, const std::vector<int64_t>& row_shape, size_t labels,
                   std::string_view table) {
  const std::vector<int64_t>& wanted = schema.row_shape;
  const size_t values = std::accumulate(wanted.begin(), wanted.end(), size_t{1}, std::multiplies<size_t>());
  // A matrix may also have the columns that training left out, and the targets.
  const size_t most = row_shape.empty() ? schema.columns.size() : values;
  if (!wanted.empty() && (count < values || count > most)) {
    const std::vector given = row_shape.empty() ? std::vector{static_cast<int64_t>(count)} : row_shape;
    refuse("{} has rows of the shape {}, and the model takes {}.{}", table, fmt::join(given, ","),
           fmt::join(wanted, ","),
           std::ssize(given) < std::ssize(wanted) - std::ranges::count(wanted, 1)
               ? " An axis is missing. The first is for the rows, so a single one is given as x[None]."
               : "");
  }
  refuse_scrambling(row_shape, wanted, table);
  return match_by_position(schema, count, labels, table);
}

std::optional<size_t> place_of_id(const Schema& schema, const ReadOptions& options, const NameIndex& names,
                                  size_t positional) {
  const std::string& id = options.id.empty() ? schema.id : options.id;
  if (id.empty()) return std::nullopt;
  if (positional == 0) return options.id.empty() ? names.find(id) : names.require(id, "⟦id⟧");

  // The columns are those of training, with or without the targets, or else only those that the model needs.
  std::vector<std::string> trained;
  for (const Schema::Column& column : schema.columns) {
    if (!column.target || positional == schema.columns.size()) trained.push_back(column.name);
  }
  const std::optional<size_t> place = trained.size() == positional ? NameIndex(trained).find(id) : std::nullopt;
  return place || options.id.empty() ? place : names.require(id, "⟦id⟧");
}

void refuse_scrambling(const std::vector<int64_t>& row_shape, const std::vector<int64_t>& wanted,
                       std::string_view table) {
  const std::set<double> given = cuts_of(row_shape);
  const std::set<double> taken = cuts_of(wanted);
  if (*given.rbegin() != *taken.rbegin() || std::ranges::includes(given, taken) || std::ranges::includes(taken, given))
    return;
  refuse(
      "{} has rows of the shape {}, and the network takes {}, which would scramble them. Put the axes in that order "
      "first, as numpy.moveaxis does.",
      table, fmt::join(row_shape, ","), fmt::join(wanted, ","));
}

}  // namespace manyfit
