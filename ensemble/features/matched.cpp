#include "ensemble/features/matched.hpp"

#include <cmath>

#include "ensemble/features/labels.hpp"
#include "lib/core/fail.hpp"
#include "lib/io/cells/text.hpp"
#include "lib/io/table/convert.hpp"
#include "lib/io/table/match.hpp"

namespace manyfit {
namespace {

/// A table made from an array has only positions for names, so an extra column must not pass unnoticed.
Places place_columns(const Schema& schema, const TableData& table) {
  const std::vector<std::string> names = table.names();
  size_t positional = 0;
  while (positional < names.size() && names[positional] == positional_name(positional)) ++positional;
  const size_t labels = table.default_targets.size();
  if (table.from_array && positional > 0 && positional + labels == names.size()) {
    return match_by_position(schema, positional, labels, "The table");
  }
  return match_by_name(schema, names, "The table");
}

Cells category_positions(const Column& column, const FeatureColumn& trained, const MissingMarks& missing,
                         const Origins& origins) {
  const LabelIndex known(trained.categories);
  std::vector<double> positions(column.labels->size(), kUnknownCategory);
  for (size_t code = 0; code < positions.size(); ++code) {
    const std::string_view label = (*column.labels)[code];
    if (const std::optional<size_t> position = known.find(label)) {
      positions[code] = static_cast<double>(*position);
    } else if (missing.among_labels(label)) {
      positions[code] = kMissing;
    } else if (trained.role == Role::target) {
      refuse("{}, a class that training never saw. The model knows {}.", point_at(column, code, origins),
             list_excerpts(trained.categories));
    }
  }
  return column.cells.looked_up(positions);
}

}  // namespace

std::vector<Cells> match_cells(const Features& features, const TableData& table, Encode what) {
  const Schema schema = features.schema(what);
  const Conventions conventions = conventions_of({}, &schema);
  const Places places = place_columns(schema, table);
  std::vector<Cells> cells(places.size());
  for (size_t i = 0; i < places.size(); ++i) {
    if (!places[i]) continue;
    Column column = table.columns[*places[i]];
    if (!column.labels && table.missing_marks != features.missing_marks)
      apply_missing_marks(column, conventions.missing);
    column = as_trained(std::move(column), schema.columns[i], conventions, table.origins);
    cells[i] = column.labels ? category_positions(column, features.columns[i], conventions.missing, table.origins)
                             : std::move(column.cells);
  }
  return cells;
}

RowMask rows_with_targets(const Features& features, std::span<const Cells> cells) {
  const bool masks = features.objective.weighted;
  RowMask usable(cells[features.targets[0]].rows(), masks ? 0 : 1);
  for (const size_t target : features.targets) {
    cells[target].for_each([&](size_t row, double value) {
      if (std::isnan(value) != masks) usable[row] = masks ? 1 : 0;
    });
  }
  return usable;
}

}  // namespace manyfit
