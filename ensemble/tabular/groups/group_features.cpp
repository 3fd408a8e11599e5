#include "ensemble/tabular/groups/group_features.hpp"

#include <algorithm>
#include <cmath>

#include "ensemble/tabular/features/matched.hpp"
#include "ensemble/tabular/features/targets.hpp"
#include "lib/core/fail.hpp"
#include "lib/core/vectors.hpp"
#include "lib/io/cells/text.hpp"

namespace manyfit {
namespace {

std::vector<size_t> rows_by_category(const FeatureColumn& column, const Cells& cells) {
  std::vector<size_t> counts(column.categories.size());
  cells.for_each([&](size_t /*row*/, double position) {
    if (position >= 0) ++counts[static_cast<size_t>(position)];
  });
  return counts;
}

/// From there on, whole numbers that differ are read as the same one.
void refuse_long_numbers(const Column& column) {
  constexpr double kLargestExact = 0x1p53;
  if (column.labels ||
      column.cells.find([](double value) { return std::abs(value) >= kLargestExact; }) == column.cells.rows())
    return;
  refuse("The numbers in {} are too long to tell its groups apart. Name it in ⟦categorical⟧ too, to read them as text.",
         excerpt(column.name));
}

void describe_in_group(FeatureColumn& column, const Cells& cells, const Moments& found) {
  if (column.role == Role::target && found.count == 0)
    refuse("No row has a value for the target {}.", excerpt(column.name));
  if (column.role == Role::weight && found.max == 0)
    refuse("Every weight in {} is 0, so there is nothing to learn from.", excerpt(column.name));
  column.missing = cells.rows() - found.count;
  if (column.type == ColumnType::category) {
    const std::vector<size_t> counts = rows_by_category(column, cells);
    column.lacked = indices_where(counts.size(), [&](size_t position) { return counts[position] == 0; });
    return;
  }
  column.mean = found.mean;
  column.min = found.count > 0 ? found.min : 0;
  column.max = found.count > 0 ? found.max : 0;
}

}  // namespace

void divide_into_groups(Features& features, const Table& table, const std::string& column) {
  const size_t position = data_of(table).index().require(column, "⟦per⟧");
  FeatureColumn& own = features.columns[position];
  if (own.role != Role::ignored)
    refuse("{} is the {} already. Name another column for ⟦per⟧.", excerpt(own.name), name_of(own.role));

  refuse_long_numbers(data_of(table).columns[position]);
  const Column labelled = as_categories(data_of(table).columns[position]);
  const std::vector<size_t> counts = labelled.label_counts();
  own = {.name = own.name, .role = Role::per, .type = ColumnType::category, .missing = own.missing};
  for (size_t code = 0; code < counts.size(); ++code) {
    if (counts[code] > 0) own.categories.emplace_back((*labelled.labels)[code]);
  }
  if (own.categories.empty()) refuse("⟦per⟧ names {}, which is empty in every row.", excerpt(own.name));
  sort_labels(own.categories);
  own.distinct = own.categories.size();
}

Features shared_by_groups(Features whole) {
  FeatureColumn& column = whole.columns[whole.per_column().value_or(0)];
  column = {.name = column.name, .type = ColumnType::category, .distinct = 1};
  whole.keeps_bytes = false;  // each group would have palettes of its own
  return whole;
}

Features features_of_group(Features shared, const Table& rows, const FeatureOptions& options) {
  const std::vector<Cells> cells = match_cells(shared, data_of(rows), Encode::inputs_and_targets);
  const auto used = indices_where(cells.size(), [&](size_t i) { return cells[i].rows() > 0; });
  const std::vector<Moments> moments = moments_of(collect<const Cells*>(used, [&](size_t i) { return &cells[i]; }));
  for (size_t i = 0; i < used.size(); ++i) describe_in_group(shared.columns[used[i]], cells[used[i]], moments[i]);
  shared.rows = rows.rows();
  if (options.class_weight.empty()) return shared;

  auto counts = collect<std::vector<size_t>>(
      shared.targets, [&](size_t target) { return rows_by_category(shared.columns[target], cells[target]); });
  for (std::vector<size_t>& own : counts) std::ranges::replace(own, size_t{0}, size_t{1});  // keeps each weight finite
  weigh_classes(shared, options.class_weight, counts);
  return shared;
}

}  // namespace manyfit
