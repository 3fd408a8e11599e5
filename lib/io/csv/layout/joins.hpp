// Where exports were joined, the header comes again among the rows, with the titles above it and the rows beside it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "lib/io/csv/layout/layout.hpp"

namespace manyfit {

/// How many lines of `text` it takes to include a repeat of the header to which lines before `text` could be titles, or
/// 0.
size_t lines_through_header(std::string_view text, const Layout& layout);

class Joins {
 public:
  enum class Part : uint8_t { none, title, header, beside_header };

  explicit Joins(const Layout& layout) : layout_(layout) {}

  /// Takes the records of the piece that are not blank, in order. `reader` stands after the record.
  Part part_of(const Record& record, const RecordReader& reader);
  /// Whether the next line has to be shown to `part_of`, however much it looks like a row.
  bool is_within() const { return after_header_ || in_titles_; }
  bool in_titles() const { return in_titles_; }

 private:
  bool is_beside_header(const Record& record) const;
  bool is_unlike_a_row(const Record& record) const;
  bool header_follows(const Record& record, const RecordReader& reader, size_t lines);

  const Layout& layout_;
  bool after_header_ = true;  // it may have ended the piece before
  bool in_titles_ = false;
  size_t header_line_ = 0;             // of the last repeat that the scout has found
  std::optional<RecordReader> scout_;  // only ever moves on, so that no line is looked ahead at twice
};

}  // namespace manyfit
