// All that has to be known about a file before its rows can be parsed in parallel. It comes from the first lines.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <manyfit/table.hpp>

#include "lib/io/csv/records.hpp"
#include "lib/io/table/convert.hpp"

namespace manyfit {

struct Layout {
  struct Field {
    std::string name;  ///< c1, c2, ... where the file gives none.
    bool named = false;
    bool plain_numbers = true;  ///< In the sample. The whole column has the last word.
    std::map<double, std::string> spellings{};
    bool typed = false;  ///< Whether the sample has mostly numbers or dates.
  };

  std::string file;
  Dialect dialect;
  Conventions conventions;
  std::vector<Field> fields;
  std::vector<std::string> header;  ///< Its cells, to know it when it comes again. Empty if there is none.
  size_t required_cells = 0;        ///< Rows may leave out unnamed columns at their end.
  size_t fewest_cells = 0;          ///< And named ones, provided that those turn out to be empty throughout.
  size_t numeric_names = 0;         ///< How many cells of the header are numbers.
  std::vector<std::vector<std::string>> beside_header;  ///< The header's other rows, which come again with it.
  size_t lines_above_header = 0;
  size_t data_line = 1;
  size_t likely_start = 0;           ///< A later line on which the table may start, or 0.
  bool hash_starts_comment = false;  ///< Even on a line with the right count of cells.
  bool keeps_totals = false;         ///< Where a row is only predicted, one too many does less harm than one too few.
  std::string garbled;               ///< As in TableData.
  RepeatedNames repeated;
  std::vector<Guess> guesses;
  std::vector<Guess> doubts;  ///< Further guesses, for which the file gives no proof.

  std::vector<std::string> names() const;
  NameIndex index() const { return NameIndex(names(), garbled, repeated); }
  bool is_comment(std::string_view first_cell, size_t cells) const;
};

/// `sample` is whole lines of UTF-8 from the start of the file, after those that the user skips. With a schema, its
/// names and habits settle doubts.
Layout find_layout(std::string_view sample, const std::string& file, const ReadOptions& options, const Schema* schema);

/// What is said of a line above a header, or beside it.
Guess title_guess(size_t line, std::string_view text);

/// The value of a cell in a column of plain numbers: NaN if it is missing, and nothing if it does not belong there.
std::optional<double> plain_cell(std::string_view cell, const Layout& layout);

}  // namespace manyfit
