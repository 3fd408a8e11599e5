// Tables: built in memory or read from files.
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
  std::variant<const float*, const double*, const uint8_t*> first;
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
  /// Adds a column of numbers for each name, without a copy.
  Table& add_columns_view(const std::vector<std::string>& names, const ColumnsView& view);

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

 private:
  friend Table to_table(TableData data);
  friend const TableData& data_of(const Table& table);
  friend TableData& data_of(Table& table);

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
  std::filesystem::path labels{};          ///< An array of targets: y, or y1, y2, ... They are the default targets.
  /// For training with split "data": given at least as many files as there are Ranks, each reads only its part of
  /// them. All ranks must then make the call, and the table serves nothing else.
  bool split_files = false;
  std::optional<size_t> skip_rows{};    ///< How many lines stand above the table in each text file, blank ones too.
  std::optional<size_t> header_rows{};  ///< How many rows the header has; 0 for none.
  /// A column whose cells are not judged, and are kept as they are spelled, for Options::id and `predict_csv`.
  std::string id{};
};

/// Reads delimited text (gzipped or not), Parquet, .npy or .npz. "-" is standard input; a folder is all its tables.
Table read_table(const std::filesystem::path& path, const ReadOptions& options = {});
/// Reads several files as one table, matching their columns by name.
Table read_table(std::span<const std::filesystem::path> paths, const ReadOptions& options = {});

}  // namespace manyfit
