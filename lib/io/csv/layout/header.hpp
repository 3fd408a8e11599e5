// Where the names and the data are, among the first records of a file.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lib/io/cells/missing.hpp"
#include "lib/io/csv/layout/sample.hpp"

namespace manyfit {

class NameIndex;

struct HeaderHints {
  const MissingMarks& missing;
  std::optional<bool> header{};      ///< As in ReadOptions.
  const NameIndex* known = nullptr;  ///< The names that training had.
  bool starts_here = false;          ///< Whether the user has said so: then the first row is no title.
  size_t header_rows = 0;            ///< If the user has counted them.
};

/// Positions in the sample. Rows before `data` that are not the header are titles, notes or units.
struct Heading {
  std::optional<size_t> header;
  size_t data = 0;
  std::vector<bool> typed;           ///< For each column, whether it mostly holds numbers or dates.
  std::vector<std::string> names{};  ///< The header's cells, completed from the rows beside it.
  size_t top = 0;                    ///< The table's first row, be it of the header or of data.
  bool below_titles = false;         ///< Whether it takes --skip-rows to be sure of that row.
};

/// Names that are numbers: the 0, 1, 2 of pandas, or the years of a wide table, above values of another kind.
bool counts_columns(const SampleRow& row, const SampleRow& below);

/// `rows` has no blank ones and is not empty.
Heading find_heading(std::span<const SampleRow> rows, const HeaderHints& hints);

}  // namespace manyfit
