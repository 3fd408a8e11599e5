// The first records of a file, from which its layout is found.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "lib/io/csv/records.hpp"

namespace manyfit {

struct SampleRow {
  std::vector<std::string> cells;
  size_t line = 0;
  size_t next_line = 0;
  bool after_blank = false;
  bool quoted = false;  ///< Whether it starts with a quote.
  bool indented = false;

  /// Empty past the end of the row.
  std::string_view cell(size_t column) const { return column < cells.size() ? cells[column] : std::string_view(); }
};

struct SampleSize {
  size_t most_rows;
  size_t fewest_rows;  ///< However wide they are.
};

/// The rows that are not blank, up to any quote that is left open.
std::vector<SampleRow> sample_rows(std::string_view text, Dialect dialect, size_t first_line, SampleSize size);

/// A number or a date.
bool is_typed(std::string_view cell);

size_t count_filled(const SampleRow& row);
size_t count_distinct(const SampleRow& row);

/// Of a SampleRow or a Record.
size_t count_to_last_filled(const auto& row) {
  size_t count = row.cells.size();
  while (count > 0 && row.cells[count - 1].empty()) --count;
  return count;
}

}  // namespace manyfit
