// Tables: built in memory or read from files, and written as CSV.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace manyfit {

/// `text` is what a network cannot use: identifiers and free text.
enum class ColumnType { number, category, date, text };

/// "number", "category", "date" or "text".
std::string_view to_string(ColumnType type);

struct ColumnSummary {
  std::string name;
  ColumnType type = ColumnType::number;
  size_t missing = 0;
  std::optional<double> mean{}, min{}, max{};  ///< Of numbers. Dates have a range, in seconds since 1970.
  std::optional<size_t> distinct{};            ///< Of categories and text.
};

/// Something that the reader decided for itself.
struct Guess {
  std::string column;   ///< Empty when it concerns the whole file.
  std::string text;     ///< Such as "cells are separated by semicolons".
  std::string flag;     ///< The flag that overrides it, if there is one.
  bool notable = true;  ///< False for what any plain CSV file would give.
};

/// Someone else's numbers, in any layout. The strides count elements.
struct ColumnsView {
  std::variant<const float*, const double*> first;
  size_t rows = 0;
  size_t row_stride = 1;
  size_t column_stride = 0;
  /// The table keeps it. Without one, the numbers must outlive the table and its copies.
  std::shared_ptr<const void> owner{};
};

struct TableData;

/// Named columns of equal length. Copies are cheap: they share their cells, which never change.
class Table {
 public:
  Table();
  explicit Table(TableData data);
  Table(const Table& other);
  Table(Table&& other) noexcept;
  Table& operator=(Table other) noexcept;
  ~Table();

  /// Adds numbers; NaN is a missing one.
  Table& add_column(std::string name, std::vector<double> values);
  /// Adds categories; an empty string is a missing one.
  Table& add_column(std::string name, const std::vector<std::string>& values);
  /// The same, as positions in `labels`; a negative one is missing.
  Table& add_categories(std::string name, std::span<const int32_t> codes, const std::vector<std::string>& labels);
  /// Adds dates, as seconds since 1970; NaN is a missing one.
  Table& add_dates(std::string name, std::vector<double> seconds);
  /// Adds the columns of a row-major matrix as c1, c2, ...
  Table& add_matrix(std::vector<float> values, size_t columns);
  /// The same without a copy. The table keeps `owner`; without one, `values` must outlive the table and its copies.
  Table& add_matrix_view(std::span<const float> values, size_t columns, std::shared_ptr<const void> owner = {});
  /// Adds a column of numbers for each name, without a copy.
  Table& add_columns_view(const std::vector<std::string>& names, const ColumnsView& view);
  Table& set_default_targets(std::vector<std::string> names);

  size_t rows() const;
  size_t columns() const;
  std::vector<std::string> names() const;
  /// The position of a column, forgiving stray spaces and letter case.
  std::optional<size_t> find(std::string_view name) const;

  /// A column of numbers or dates, with NaN where one is missing.
  std::vector<double> numbers(std::string_view name) const;
  /// Any column as text, empty where it is missing.
  std::vector<std::string> strings(std::string_view name) const;

  std::vector<ColumnSummary> summary() const;
  const std::vector<Guess>& guesses() const;
  /// The columns that came from a labels array; they are the targets unless others are named.
  const std::vector<std::string>& default_targets() const;
  /// Where a row came from, for messages: "line 19 of houses.csv", or "row 18".
  std::string locate(size_t row) const;

  /// The library's own view of the cells; not part of the stable interface.
  const TableData& data() const;
  TableData& data();

 private:
  std::unique_ptr<TableData> data_;
};

/// Each option overrides a guess; an empty one leaves it to the reader.
struct ReadOptions {
  std::string delimiter{};                 ///< One character, or "tab", "space" (runs of blanks) or "none".
  std::string decimal{};                   ///< "." or ",".
  std::string encoding{};                  ///< "utf-8", "utf-16le", "windows-1252", or any other that iconv knows.
  std::string date_order{};                ///< "dmy", "mdy" or "ymd", for dates such as 01/02/03.
  std::optional<bool> header{};            ///< Whether the first row holds names. If not, the columns are c1, c2, ...
  std::vector<std::string> missing{};      ///< Marks of a missing value, beside the usual ones.
  std::vector<std::string> categorical{};  ///< Columns to read as categories, whatever they hold.
  std::vector<std::string> ignore{};       ///< Columns whose cells are not judged.
  std::filesystem::path labels{};          ///< An array of targets, called y or y1, y2, ...
  /// For training with split "data": given at least as many files as there are Ranks, each reads only its share of
  /// them. All ranks must then make the call, and the table serves nothing else.
  bool split_files = false;
};

/// Reads delimited text (gzipped or not), .npy or .npz. "-" is standard input, and a folder is all its tables.
Table read_table(const std::filesystem::path& path, const ReadOptions& options = {});
/// Reads several files as one table, matching their columns by name.
Table read_table(std::span<const std::filesystem::path> paths, const ReadOptions& options = {});

/// How a model's training table was read, so that new files are read the same way.
struct Schema {
  enum class Need { required, optional, unused };
  struct Column {
    std::string name;
    ColumnType type = ColumnType::number;
    Need need = Need::required;
    bool target = false;
    std::string unit{};  ///< What stood beside the numbers, such as "%" or "kg".
    std::string date_order{};
  };

  std::vector<Column> columns;         ///< In training order, which names the columns of a file without a header.
  std::vector<std::string> missing{};  ///< The extra marks of a missing value.
  std::string decimal{};               ///< Settles numbers such as 1,234 where the new file does not.
};

/// Reads files piece by piece in constant memory, with the types of a schema. Other columns are skipped.
class TableReader {
 public:
  TableReader(const std::vector<std::filesystem::path>& paths, Schema schema, ReadOptions options = {});
  TableReader(TableReader&& other) noexcept;
  TableReader& operator=(TableReader&& other) noexcept;
  ~TableReader();

  /// The next rows, a few megabytes of them at most; nothing at the end.
  std::optional<Table> next();
  /// All the rows that are left, as one table.
  Table read_all();

 private:
  class State;
  std::unique_ptr<State> state_;
};

/// Builds CSV text cell by cell. The caller writes `text()` out and calls `clear()` as often as it likes.
class CsvWriter {
 public:
  /// With `guard_formulas`, text that a spreadsheet would run (=1+2) gets a leading apostrophe.
  explicit CsvWriter(bool guard_formulas = true) : guard_formulas_(guard_formulas) {}

  void add(std::string_view text);
  /// The shortest digits that read back to the same value; NaN is an empty cell.
  void add(float number);
  void add(double number);
  void end_row();

  const std::string& text() const { return text_; }
  void clear() { text_.clear(); }
  /// How many cells have been guarded so far.
  size_t guarded() const { return guarded_; }

 private:
  void begin_cell();

  std::string text_;
  size_t cells_in_row_ = 0;
  bool row_is_blank_ = true;
  size_t guarded_ = 0;
  bool guard_formulas_;
};

}  // namespace manyfit
