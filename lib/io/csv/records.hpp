// Splits UTF-8 text into records and cells: RFC 4180, with any line ends, and lenient about quotes inside a cell.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace manyfit {

struct Dialect {
  static constexpr char kBlanks = ' ';  ///< Runs of spaces and tabs.
  static constexpr char kSingleColumn = '\n';

  char delimiter = ',';
  char decimal = '.';
};

/// What is made of a column's cells.
enum class Use : uint8_t { skip, number, text };

struct Record {
  /// Without quotes and surrounding blanks. They point into the text, or into `unescaped`.
  std::vector<std::string_view> cells;
  /// For each cell of a number column, its value if it is finite, plain and unquoted. Otherwise NaN.
  std::vector<double> numbers;
  std::deque<std::string> unescaped;
  std::string_view text;  ///< As in the file, without the line end.
  size_t line = 0;
  /// Where a quote opens that is not properly closed, or 0. The cells are then incomplete.
  size_t open_quote_line = 0;
  bool ran_out = false;  ///< Whether that quote was still open at the end of the text.

  bool blank() const;
};

class RecordReader {
 public:
  RecordReader(std::string_view text, Dialect dialect, size_t first_line = 1)
      : at_(text.data()), end_(text.data() + text.size()), dialect_(dialect), line_(first_line) {}

  /// Parsing numbers on the way, for the columns that `uses` names, saves a second walk over their digits.
  bool next(Record& record, std::span<const Use> uses = {});

  std::string_view rest() const { return {at_, static_cast<size_t>(end_ - at_)}; }
  size_t line() const { return line_; }
  /// Passes over one line, which was parsed by other means.
  void skip_line(const char* next) {
    at_ = next;
    ++line_;
  }

 private:
  bool ends_cell(const char* at) const;
  void skip_blanks();
  bool take_number(Record& record);
  void take_cell(Record& record);
  bool take_quoted(Record& record);
  bool take_delimiter();

  const char* at_;
  const char* end_;
  Dialect dialect_;
  size_t line_;
};

}  // namespace manyfit
