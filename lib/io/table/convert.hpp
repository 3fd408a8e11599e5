// Columns from one type to another. Text is converted label by label, so each distinct spelling is parsed once.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "lib/io/cells/dates.hpp"
#include "lib/io/cells/missing.hpp"
#include "lib/io/table/schema.hpp"
#include "lib/io/table/table_data.hpp"

namespace manyfit {

enum class Certainty { assumed, proven, ordered };

/// How a file writes its cells.
struct Conventions {
  MissingMarks missing{};
  char decimal = '.';
  Certainty decimal_certainty = Certainty::assumed;
  bool comma_delimited = true;
  bool semicolons = false;
  std::optional<DateOrder> date_order{};
  Certainty date_certainty = Certainty::assumed;

  /// Whether 1.234 may well be a thousand and more.
  bool doubts_points() const { return semicolons && decimal_certainty == Certainty::assumed; }
};

/// What the user has said, now or in training.
Conventions conventions_of(const ReadOptions& options, const Schema* schema);

/// "dmy", "mdy" or "ymd"; nothing for an empty name.
std::optional<DateOrder> date_order_named(std::string_view name);

/// A column's labels, read as numbers or as dates in one particular way.
struct Reading {
  std::vector<double> values;  ///< By code. NaN for a missing mark and for a stray.
  std::vector<size_t> strays;  ///< The codes of the labels that this reading cannot take.
  std::string way{};           ///< The decimal mark or the date order, if it made a difference.
  /// A label that another reading takes differently, with nothing in the file to tell which is right.
  std::optional<size_t> ambiguous{};
  bool assumed = false;  ///< Whether the order of dates comes from elsewhere, and not from these labels.
};

/// The better of the readings with either decimal mark. Labels may carry `unit`; a column without one takes currencies.
Reading read_numbers(const Dictionary& labels, const std::string& unit, const Conventions& conventions);
/// The best of the readings in each order.
Reading read_dates(const Dictionary& labels, Conventions conventions);

/// Turns a column of numbers such as 20240131 into dates. Returns false, and leaves it alone, if one is no date.
bool read_digits_as_dates(Column& column);

size_t first_row_with(const Column& column, size_t code);

/// "Line 19 of a.csv has '12..5' in column 'b'", for the first cell with this code.
std::string point_at(const Column& column, size_t code, const Origins& origins);

/// A cell or a name as the value of a flag in a message, so that it can be copied into a shell.
std::string as_argument(std::string_view text);

/// Turns text into numbers or dates by a reading without strays. Refuses one that is ambiguous.
void apply_reading(Column& column, ColumnType type, const Reading& reading, const Origins& origins);

/// Blanks the numbers that the user's marks name, such as -999.
void apply_missing_marks(Column& column, const MissingMarks& missing);

/// Numbers and dates as labels. Categories and text stay as they are.
Column as_categories(Column column);

/// Gives a column the type that it had in training, and refuses the first cell that does not fit.
/// Where categories belong, numbers are spelled out.
Column as_trained(Column column, const Schema::Column& trained, Conventions conventions, const Origins& origins,
                  std::vector<Guess>* guesses = nullptr);

/// The cells of `part` as codes in `labels`, to which its own labels are added.
Cells append_labels(const Column& part, Dictionary& labels);

/// Tables with the same columns, one below the other.
TableData concatenate(std::vector<TableData> parts);

}  // namespace manyfit
