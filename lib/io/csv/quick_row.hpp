// The common row, taken quickly: no quotes, and plain numbers.
//
// A parser that finds a cell's end by walking its digits cannot start on the next cell before it is done. Here the ends
// of cells come from a bit mask and the digits are converted sixteen at a time, so that several cells are in flight at
// once and nothing branches on a sign or a length. Whatever else a row holds is left to RecordReader.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

#include "lib/io/csv/layout/layout.hpp"
#include "lib/io/csv/quick_numbers.hpp"
#include "lib/io/csv/records.hpp"

namespace manyfit {

class QuickRows {
 public:
  /// How many bytes before a row and after `limit` may be read, though not used.
  static constexpr size_t kMargin = 80;

  QuickRows(const Layout& layout, std::span<const Use> uses);

  /// Parses the row that starts at `row` into its number cells and its text cells.
  /// Returns the start of the next row; or null if the row is not of the common kind, or reaches past `limit`.
  const char* parse(const char* row, const char* limit, double* numbers, std::string_view* texts);

 private:
  bool find_cells(const char* row, const char* line_end);
  std::string_view cell(size_t column) const;
  bool take_numbers(double* numbers);

  const Layout& layout_;
  std::span<const Use> uses_;
  QuickNumbers numbers_;
  std::vector<size_t> other_columns_;
  std::vector<const char*> separators_;  // before and after each cell
};

}  // namespace manyfit
