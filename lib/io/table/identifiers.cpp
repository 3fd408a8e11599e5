#include "lib/io/table/identifiers.hpp"

#include <cmath>
#include <numeric>

#include "lib/core/fail.hpp"
#include "lib/io/cells/text.hpp"

namespace manyfit {

bool is_mostly_unique(const Column& column) {
  constexpr size_t kFewRows = 10;
  constexpr size_t kManyLabels = 100;
  const std::vector<size_t> counts = column.label_counts();
  const size_t present = std::accumulate(counts.begin(), counts.end(), size_t{0});
  const size_t distinct = column.labels->size();
  return (present >= kFewRows && 10 * distinct > 9 * present) || (distinct > kManyLabels && 2 * distinct > present);
}

bool is_identifier_name(std::string_view name) {
  const std::string folded = fold(name);
  const bool camel_case = name.size() > 2 && (name.ends_with("Id") || name.ends_with("ID")) &&
                          name[name.size() - 3] >= 'a' && name[name.size() - 3] <= 'z';
  const auto has_id_word = [&](std::string_view joint) {
    return folded.starts_with("id" + std::string(joint)) || folded.ends_with(std::string(joint) + "id");
  };
  return camel_case || std::ranges::any_of(std::initializer_list<std::string_view>{"_", " ", ".", "-"}, has_id_word) ||
         folded.starts_with("unnamed: ") ||
         is_one_of(folded, {"#", "id", "idx", "index", "row", "rowid", "rownames", "row.names", "rownumber",
                            "row_number", "row number", "userid", "customerid", "no.", "...1", "__index_level_0__"});
}

bool holds_distinct_integers(const Cells& cells) {
  std::vector<double> values(cells.rows());
  all_gather(cells).read(0, values);
  if (!std::ranges::all_of(values, [](double value) { return value == std::floor(value); })) return false;
  if (!std::ranges::is_sorted(values)) std::ranges::sort(values);
  return std::ranges::adjacent_find(values) == values.end();
}

void mark_identifier(Column& column, bool name_says_so, TableData& table) {
  column.identifier = column.type == ColumnType::number && name_says_so && holds_distinct_integers(column.cells);
  if (column.identifier) table.note({column.name, "it numbers the rows, and is not a feature", "", false});
}

std::shared_ptr<const Ids> spelled_as_ids(const Column& column) {
  const auto is_long = [](double value) { return std::abs(value) >= 0x1p53; };
  if (column.type == ColumnType::number && column.cells.find(is_long) < column.cells.rows()) {
    refuse("The ids in {} were read as numbers, and are too long to keep all their digits so. Give them as text.",
           excerpt(column.name));
  }
  TableData alone;
  alone.columns = {column};
  return std::make_shared<Ids>(Ids{column.name, to_table(std::move(alone)).strings(column.name)});
}

std::shared_ptr<const Ids> ids_of(const TableData& table, std::string_view name) {
  if (table.ids && NameIndex({table.ids->column}).find(name)) return table.ids;
  return spelled_as_ids(table.columns[table.index().require(name, "⟦id⟧")]);
}

std::shared_ptr<const Ids> joined_ids(std::span<const TableData> parts) {
  if (std::ranges::any_of(parts, [](const TableData& part) { return !part.ids; })) return nullptr;
  Ids all{parts.front().ids->column};
  for (const TableData& part : parts) std::ranges::copy(part.ids->cells, std::back_inserter(all.cells));
  return std::make_shared<Ids>(std::move(all));
}

}  // namespace manyfit
