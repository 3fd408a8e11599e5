// A delimited text file, cut between records into pieces that can be parsed apart.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "lib/io/bytes/byte_stream.hpp"
#include "lib/io/csv/layout/layout.hpp"

namespace manyfit {

struct Piece {
  std::string text;
  size_t first_line = 1;
  size_t lines = 0;
  bool last = false;
};

class CsvFile {
 public:
  /// Finds the encoding and the layout, and moves to the first row of data. A model's `trained_encoding` holds for a
  /// file that does not show its own.
  CsvFile(Stream stream, const ReadOptions& options, const std::string& trained_encoding,
          const Schema* schema = nullptr);

  const Layout& layout() const { return layout_; }
  /// What the layout was found from.
  const std::string& sample() const { return sample_; }
  /// Passing the text of a finished piece saves mapping and clearing new memory.
  std::optional<Piece> next(std::string spare = {});

  /// Makes a piece valid UTF-8, and returns a sample of what it had to change, if anything. Safe from several threads.
  std::string decode(Piece& piece) const;

 private:
  std::string take_sample(size_t header_rows);
  void skip_to(size_t line);
  void keep_titles_with_header(std::string& text, std::string_view tail);
  size_t end_of_records(std::string_view text) const;

  Stream stream_;
  std::string sample_;
  Layout layout_;
  bool strict_utf8_ = false;
  std::string carried_;
  size_t line_ = 1;
};

}  // namespace manyfit
