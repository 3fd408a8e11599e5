#include <cmath>
#include <set>
#include <utility>

#include <manyfit/detail/array_columns.hpp>
#include <manyfit/table.hpp>

#include "lib/core/fail.hpp"
#include "lib/core/vectors.hpp"
#include "lib/io/cells/dates.hpp"
#include "lib/io/cells/missing.hpp"
#include "lib/io/cells/text.hpp"
#include "lib/io/limits.hpp"
#include "lib/io/table/identifiers.hpp"
#include "lib/io/table/moments.hpp"
#include "lib/io/table/schema.hpp"
#include "lib/io/table/spread.hpp"
#include "lib/io/table/table_data.hpp"

namespace manyfit {
namespace {

void check_fits(const TableData& table, std::string_view name, size_t rows, size_t new_columns) {
  if (!table.columns.empty() && rows != table.rows()) {
    refuse("Column {} has {}, and the table has {}.", excerpt(name), counted(rows, "row"), table.rows());
  }
  if (rows > kMaxRows) refuse("Column {} has {} rows, and the limit is {}.", excerpt(name), rows, kMaxRows);
  if (new_columns > kMaxColumns - table.columns.size()) refuse("A table can have at most {} columns.", kMaxColumns);
}

bool has_column(const TableData& table, std::string_view name) {
  return std::ranges::find(table.columns, name, &Column::name) != table.columns.end();
}

[[noreturn]] void refuse_repeated(std::string_view name) {
  refuse("Two columns are called {}. Rename one.", excerpt(name));
}

void add(TableData& table, Column column) {
  check_fits(table, column.name, column.cells.rows(), 1);
  if (column.name.empty()) column.name = positional_name(table.columns.size());
  repair_as_windows_1252(column.name);
  if (has_column(table, column.name)) refuse_repeated(column.name);
  table.columns.push_back(std::move(column));
}

Column of_numbers(std::string name, Cells cells) {
  Column column{std::move(name), ColumnType::number, std::move(cells)};
  column.identifier = is_identifier_name(column.name) && holds_distinct_integers(column.cells);
  return column;
}

double code_of(std::string label, Dictionary& labels) {
  repair_as_windows_1252(label);
  return label.empty() ? kMissing : labels.intern(label);
}

Column of_labels(std::string name, std::span<const double> codes, std::shared_ptr<const Dictionary> labels) {
  Column column{std::move(name), ColumnType::category, {}, std::move(labels)};
  column.cells.append(pack_column(codes));
  if (is_mostly_unique(column)) column.type = ColumnType::text;
  return column;
}

Cells adopt(std::vector<double> values) {
  const auto owner = std::make_shared<const std::vector<double>>(std::move(values));
  Cells cells;
  cells.append({owner, owner->data(), owner->size(), 1, Storage::doubles});
  return cells;
}

const Column& column_named(const Table& table, std::string_view name) {
  return data_of(table).columns[data_of(table).index().require(name, "reading")];
}

}  // namespace

std::string_view to_string(ColumnType type) { return names_of(type)[static_cast<size_t>(type)]; }

Table to_table(TableData data) {
  Table table;
  table.data_ = std::make_unique<TableData>(std::move(data));
  return table;
}

const TableData& data_of(const Table& table) {
  static const TableData empty;
  return table.data_ ? *table.data_ : empty;
}

TableData& data_of(Table& table) {
  if (!table.data_) table.data_ = std::make_unique<TableData>();
  return *table.data_;
}

std::vector<int64_t> detail::row_shape(const Table& table) { return data_of(table).row_shape; }
void detail::set_row_shape(Table& table, std::vector<int64_t> shape) { data_of(table).row_shape = std::move(shape); }

std::vector<std::string> detail::default_targets(const Table& table) { return data_of(table).default_targets; }
void detail::set_default_targets(Table& table, std::vector<std::string> names) {
  data_of(table).default_targets = std::move(names);
}

Table::Table() = default;
Table::Table(const Table& other) : data_(std::make_unique<TableData>(data_of(other))) {}
Table::Table(Table&& other) noexcept = default;
Table::~Table() = default;

Table& Table::operator=(Table other) noexcept {
  std::swap(data_, other.data_);
  return *this;
}

Table& Table::add_column(std::string name, std::vector<double> values) {
  add(data_of(*this), of_numbers(std::move(name), adopt(std::move(values))));
  return *this;
}

Table& Table::add_dates(std::string name, std::vector<double> seconds) {
  add(data_of(*this), {std::move(name), ColumnType::date, adopt(std::move(seconds))});
  return *this;
}

Table& Table::add_column(std::string name, const std::vector<std::string>& values) {
  auto labels = std::make_shared<Dictionary>();
  const auto codes = collect<double>(values, [&](const std::string& label) { return code_of(label, *labels); });
  add(data_of(*this), of_labels(std::move(name), codes, std::move(labels)));
  return *this;
}

Table& Table::add_categories(std::string name, std::span<const int32_t> codes, const std::vector<std::string>& labels) {
  // A table knows only the labels that occur, in the order of their first rows.
  auto used = std::make_shared<Dictionary>();
  std::vector<std::optional<double>> new_codes(labels.size());
  std::vector<double> cells(codes.size(), kMissing);
  for (size_t row = 0; row < codes.size(); ++row) {
    const int32_t code = codes[row];
    if (code < 0) continue;
    if (code >= std::ssize(labels))
      refuse("Column {} has the code {}, and only {}.", excerpt(name), code, counted(labels.size(), "label"));
    if (!new_codes[code]) new_codes[code] = code_of(labels[code], *used);
    cells[row] = *new_codes[code];
  }
  add(data_of(*this), of_labels(std::move(name), cells, std::move(used)));
  return *this;
}

Table& Table::add_matrix(std::vector<float> values, size_t columns) {
  if (columns == 0 || values.size() % columns != 0) {
    refuse("{} numbers do not make rows of {}.", values.size(), counted(columns, "column"));
  }
  TableData& table = data_of(*this);
  const size_t rows = values.size() / columns;
  check_fits(table, positional_name(0), rows, columns);
  const NameIndex taken(names());
  for (size_t i = 0; i < columns && !table.columns.empty(); ++i) {
    if (taken.find(positional_name(i))) refuse("Two columns are called '{}'. Rename one.", positional_name(i));
  }
  table.from_array = true;
  table.columns.reserve(table.columns.size() + columns);
  const auto owner = std::make_shared<const std::vector<float>>(std::move(values));
  Chunk chunk{owner, nullptr, rows, columns, Storage::floats};
  for (size_t i = 0; i < columns; ++i) {
    if (rows > 0) chunk.data = owner->data() + i;
    table.columns.push_back({positional_name(i)});
    table.columns.back().cells.append(chunk);
  }
  return *this;
}

Table& Table::add_columns_view(const std::vector<std::string>& names, const ColumnsView& view) {
  if (names.empty()) return *this;
  TableData& table = data_of(*this);
  check_fits(table, names.front(), view.rows, names.size());
  std::vector<Column> columns;
  std::set<std::string> seen;
  const Storage storage = std::visit([](const auto* first) { return Storage{sizeof *first}; }, view.first);
  Chunk chunk{view.owner, nullptr, view.rows, view.row_stride, storage};
  for (size_t i = 0; i < names.size(); ++i) {
    std::string name = names[i].empty() ? positional_name(table.columns.size() + i) : names[i];
    repair_as_windows_1252(name);
    if (!seen.insert(name).second || has_column(table, name)) refuse_repeated(name);
    if (view.rows > 0) std::visit([&](const auto* first) { chunk.data = first + i * view.column_stride; }, view.first);
    Cells cells;
    cells.append(chunk);
    columns.push_back(of_numbers(std::move(name), std::move(cells)));
  }
  std::ranges::move(columns, std::back_inserter(table.columns));
  return *this;
}

size_t Table::rows() const { return data_of(*this).rows(); }
size_t Table::columns() const { return data_of(*this).columns.size(); }
const std::vector<Guess>& Table::guesses() const { return data_of(*this).guesses; }
std::optional<size_t> Table::find(std::string_view name) const { return NameIndex(names()).find(name); }
std::vector<std::string> Table::names() const { return data_of(*this).names(); }

std::vector<double> Table::numbers(std::string_view name) const {
  const Column& column = column_named(*this, name);
  if (column.labels) refuse("Column {} holds text, not numbers.", excerpt(column.name));
  std::vector<double> values(rows());
  column.cells.read(0, values);
  return values;
}

std::vector<std::string> Table::strings(std::string_view name) const {
  const Column& column = column_named(*this, name);
  std::vector<std::string> texts(rows());
  column.cells.for_each([&](size_t row, double value) {
    if (std::isnan(value)) return;
    if (column.labels) {
      texts[row] = (*column.labels)[static_cast<size_t>(value)];
    } else {
      texts[row] = column.type == ColumnType::date ? format_date(value) : column.spell(value);
    }
  });
  return texts;
}

std::vector<ColumnSummary> Table::summary() const {
  if (is_spread(data_of(*this))) refuse_spread_table();
  const auto cells = collect<const Cells*>(data_of(*this).columns, [](const Column& column) { return &column.cells; });
  const std::vector<Moments> moments = moments_of(cells);

  std::vector<ColumnSummary> summaries;
  for (size_t i = 0; i < columns(); ++i) {
    const Column& column = data_of(*this).columns[i];
    ColumnSummary summary{column.name, column.type, rows() - moments[i].count};
    if (column.labels) {
      summary.distinct = column.labels->size();
    } else if (moments[i].count > 0) {
      summary.min = moments[i].min;
      summary.max = moments[i].max;
      if (column.type == ColumnType::number) summary.mean = moments[i].mean;
    }
    summaries.push_back(std::move(summary));
  }
  return summaries;
}

}  // namespace manyfit
