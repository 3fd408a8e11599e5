// One piece of a file, parsed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lib/io/csv/csv_file.hpp"
#include "lib/io/table/cells.hpp"
#include "lib/io/table/dictionary.hpp"

namespace manyfit {

/// Lines among the data that are not rows.
struct Skipped {
  size_t blank = 0;  ///< With delimiters but no values. Empty lines are not counted.
  size_t comments = 0;
  size_t headers = 0;
  std::vector<std::string> footers{};
  size_t titles = 0;  ///< Above repeats of the header.
  std::vector<Guess> first_titles{};

  void add(const Skipped& other);
  std::vector<Guess> guesses() const;
};

/// A row that stops before the last named column. It is an error if one of those that it leaves off has any value.
struct ShortRow {
  size_t cells = SIZE_MAX;
  std::string error{};
};

struct Block {
  struct Labels {
    Dictionary dictionary;
    std::vector<double> codes;
  };

  size_t rows = 0;
  std::vector<Chunk> numbers;  ///< For each number column, in order.
  std::vector<Labels> texts;   ///< For each text column, in order.
  std::vector<std::string> ids;
  /// The number columns that met something else. Their values are then of no use.
  std::vector<size_t> misfits;
  std::vector<Origins::Mark> marks;
  Skipped skipped;
  ShortRow shortest;
  size_t bytes = 0;
};

/// In a row of bare delimiters, a prediction keeps its place, as long as the table goes on below it.
enum class BlankRows { skip, keep };

/// `uses` has an entry for each of the layout's fields. Refuses a malformed row. The field `id` must be used as text.
Block parse_piece(const Piece& piece, const Layout& layout, std::span<const Use> uses, BlankRows blank_rows,
                  std::optional<size_t> id = {});

}  // namespace manyfit
