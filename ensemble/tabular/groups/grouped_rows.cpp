#include "ensemble/tabular/groups/grouped_rows.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include <fmt/format.h>

#include "ensemble/tabular/features/domains.hpp"
#include "lib/io/cells/text.hpp"

namespace manyfit {
namespace {

/// The column gets only the labels that these rows have, since matching it takes time for each label.
void copy_rows(const Column& from, const RowList& rows, Column& to) {
  constexpr size_t kRowsInChunk = 1 << 16;
  const auto labels = from.labels ? std::make_shared<Dictionary>() : nullptr;
  std::vector<double> values;
  for (size_t first = 0; first < rows.size(); first += kRowsInChunk) {
    values.resize(std::min(kRowsInChunk, rows.size() - first));
    for (size_t next = first; double& value : values) {
      from.cells.read(rows[next++], {&value, 1});
      if (labels && !std::isnan(value)) value = labels->intern((*from.labels)[static_cast<size_t>(value)]);
    }
    to.cells.append(pack_column(values));
  }
  to.labels = labels;
}

Table filled_with(TableData outline, const TableData& whole, const RowList& rows) {
  outline.origins = whole.origins.of_rows(rows);
  for (size_t i = 0; i < outline.columns.size(); ++i) {
    outline.columns[i].cells = {};
    copy_rows(whole.columns[i], rows, outline.columns[i]);
  }
  return to_table(std::move(outline));
}

}  // namespace

std::string the_groups(std::span<const std::string> names) {
  return fmt::format("the group{} {}", names.size() == 1 ? "" : "s", list_excerpts(names));
}

void Strays::add(const Strays& more) {
  rows += more.rows;
  blank += more.blank;
  groups.insert(more.groups.begin(), more.groups.end());
}

std::string Strays::reason(const Features& features) const {
  const std::string column = excerpt(features.columns[features.per_column().value_or(0)].name);
  if (groups.empty()) return fmt::format("the column {} is empty there", column);
  std::vector<std::string> names(groups.begin(), groups.end());
  sort_labels(names);
  return fmt::format("the model has no members for {} of {}{}", the_groups(names), column,
                     blank == 0 ? "" : fmt::format(", and that column is empty in {}", counted(blank, "row")));
}

GroupedRows::GroupedRows(Matcher& matcher, Table table) : table_(std::move(table)), outline_(data_of(table_)) {
  const Features& features = matcher.features();
  const TableData& data = data_of(table_);
  const size_t column = features.per_column().value_or(0);
  const std::vector<Cells>& cells = matcher.cells(data);
  const RowMask usable = matcher.what() == Encode::inputs ? RowMask() : rows_with_targets(features, cells);
  check_domains(features, cells, usable, data.origins);

  const Column labelled = as_categories(data.columns[matcher.places(data)[column].value_or(0)]);
  std::map<size_t, RowList> by_group;
  cells[column].for_each([&](size_t row, double group) {
    if (!usable.empty() && usable[row] == 0) return;
    ++rows_;
    if (group >= 0) return by_group[static_cast<size_t>(group)].push_back(row);
    note_stray(labelled, row, std::isnan(group));
  });
  for (auto& [group, rows] : by_group) parts_.push_back({group, std::move(rows)});

  outline_.origins = {};
  outline_.ids.reset();
  for (Column& own : outline_.columns) own.cells = {};
}

void GroupedRows::note_stray(const Column& labelled, size_t row, bool is_blank) {
  ++strays_.rows;
  strays_.blank += is_blank ? 1 : 0;
  if (is_blank) return;
  double code = 0;
  labelled.cells.read(row, {&code, 1});
  strays_.groups.emplace((*labelled.labels)[static_cast<size_t>(code)]);
}

const GroupedRows::Part* GroupedRows::find(size_t group) const {
  const auto found = std::ranges::lower_bound(parts_, group, {}, &Part::group);
  return found != parts_.end() && found->group == group ? &*found : nullptr;
}

Table GroupedRows::table_of(const Part& part) const { return filled_with(outline_, data_of(table_), part.rows); }

Table rows_of_table(const Table& table, const RowList& rows) {
  return filled_with(data_of(table), data_of(table), rows);
}

}  // namespace manyfit
