// Where the names and the data are, among the first records of a file.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lib/io/cells/missing.hpp"

namespace manyfit {

class NameIndex;

struct SampleRow {
  std::vector<std::string> cells;
  size_t line = 0;
  size_t next_line = 0;
  bool after_blank = false;
  bool quoted = false;  ///< Whether it starts with a quote.
  bool indented = false;
};

struct HeaderHints {
  const MissingMarks& missing;
  std::optional<bool> header{};      ///< As in ReadOptions.
  const NameIndex* known = nullptr;  ///< The names that training had.
};

/// Positions in the sample. Rows before `data` that are not the header are titles, notes or units.
struct Heading {
  std::optional<size_t> header;
  size_t data = 0;
  std::vector<bool> typed;           ///< For each column, whether it mostly holds numbers or dates.
  std::vector<std::string> names{};  ///< The header's cells, completed from the rows beside it.
};

/// `rows` has no blank ones and is not empty.
Heading find_heading(std::span<const SampleRow> rows, const HeaderHints& hints);

}  // namespace manyfit
