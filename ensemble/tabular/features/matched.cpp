#include "ensemble/tabular/features/matched.hpp"

#include <algorithm>
#include <cmath>

#include "lib/core/fail.hpp"
#include "lib/io/cells/text.hpp"

namespace manyfit {
namespace {

/// A table made from an array has only positions for names, so an extra column must not pass unnoticed.
Places place_columns(const Schema& schema, const TableData& table) {
  const std::vector<std::string> names = table.names();
  size_t positional = 0;
  while (positional < names.size() && names[positional] == positional_name(positional)) ++positional;
  const size_t labels = table.default_targets.size();
  if (table.from_array && positional > 0 && positional + labels == names.size()) {
    return match_array(schema, positional, table.row_shape, labels, "The table");
  }
  return match_by_name(schema, names, "The table");
}

/// Narrows the usable rows to the chosen ones, which count only usable rows.
RowMask narrow(RowMask usable, std::span<const uint32_t> chosen) {
  if (chosen.empty()) return usable;
  RowMask wanted(static_cast<size_t>(std::ranges::count(usable, 1)));
  for (const uint32_t row : chosen) {
    if (row >= wanted.size()) refuse("Row {} is not among the {} usable ones.", row, wanted.size());
    wanted[row] = 1;
  }
  size_t next = 0;
  for (uint8_t& row : usable) row = row != 0 ? wanted[next++] : 0;
  return usable;
}

}  // namespace

Matcher::Matcher(const Features& features, Encode what)
    : features_(features),
      what_(what),
      schema_(features.schema(what)),
      conventions_(conventions_of({}, &schema_)),
      known_(features.columns.size()),
      cells_(features.columns.size()) {}

std::vector<Cells>& Matcher::cells(const TableData& table) {
  const Places& found = places(table);
  const bool same_marks = table.missing_marks == features_.missing_marks;
  for (size_t i = 0; i < found.size(); ++i) {
    if (!found[i]) {
      cells_[i] = Cells();
      continue;
    }
    const Column& given = table.columns[*found[i]];
    const Schema::Column& trained = schema_.columns[i];
    if (same_marks && given.type == ColumnType::number && trained.type == given.type && given.unit == trained.unit) {
      cells_[i] = given.cells;  // there is nothing to convert
      continue;
    }
    Column column = given;
    if (!column.labels && !same_marks) apply_missing_marks(column, conventions_.missing);
    column = as_trained(std::move(column), trained, conventions_, table.origins);
    cells_[i] = column.labels ? category_positions(column, i, table.origins) : std::move(column.cells);
  }
  return cells_;
}

const Places& Matcher::places(const TableData& table) {
  const size_t labels = table.default_targets.size();
  if (!last_ || last_->labels != labels || last_->from_array != table.from_array ||
      !std::ranges::equal(last_->names, table.columns, {}, {}, &Column::name)) {
    last_ = Layout{table.names(), labels, table.from_array, place_columns(schema_, table)};
  }
  return last_->places;
}

Cells Matcher::category_positions(const Column& column, size_t index, const Origins& origins) {
  const FeatureColumn& trained = features_.columns[index];
  if (!known_[index]) known_[index].emplace(trained.categories);
  std::vector<double> positions(column.labels->size(), kUnknownCategory);
  for (size_t code = 0; code < positions.size(); ++code) {
    const std::string_view label = (*column.labels)[code];
    if (const std::optional<size_t> position = known_[index]->find(label)) {
      positions[code] = static_cast<double>(*position);
    } else if (conventions_.missing.among_labels(trim(label))) {
      positions[code] = kMissing;
    } else if (trained.role == Role::target) {
      refuse("{}, a class that training never saw. The model knows {}.", point_at(column, code, origins),
             list_excerpts(trained.categories));
    }
  }
  return column.cells.looked_up(positions);
}

RowMask rows_with_targets(const Features& features, std::span<const Cells> cells) {
  const bool masks = features.objective.weighted;
  RowMask usable(cells[features.targets[0]].rows(), masks ? 0 : 1);
  for (const size_t target : features.targets) {
    all_gather(cells[target]).for_each([&](size_t row, double value) {
      if (std::isnan(value) != masks) usable[row] = masks ? 1 : 0;
    });
  }
  return usable;
}

RowMask rows_to_fit(const Features& features, std::span<const Cells> cells, std::span<const uint32_t> usable_rows) {
  RowMask rows = narrow(rows_with_targets(features, cells), usable_rows);
  if (const auto weight = features.weight_column())
    all_gather(cells[*weight]).for_each([&](size_t row, double value) { rows[row] &= value > 0 ? 1 : 0; });
  return rows;
}

}  // namespace manyfit
