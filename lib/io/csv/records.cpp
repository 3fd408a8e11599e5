#include "lib/io/csv/records.hpp"

#include <cmath>

#include <fast_float/fast_float.h>

#include "lib/io/cells/missing.hpp"
#include "lib/io/cells/text.hpp"
#include "lib/io/limits.hpp"

namespace manyfit {

bool Record::blank() const { return std::ranges::all_of(cells, &std::string_view::empty); }

inline bool RecordReader::ends_cell(const char* at) const {
  return at == end_ || *at == dialect_.delimiter || is_line_end(*at) ||
         (*at == '\t' && dialect_.delimiter == Dialect::kBlanks);
}

inline void RecordReader::skip_blanks() {
  while (at_ != end_ && (*at_ == ' ' || (*at_ == '\t' && dialect_.delimiter != '\t'))) ++at_;
}

inline bool RecordReader::take_number(Record& record) {
  double value = 0;
  const auto [stop, error] = fast_float::from_chars_advanced(
      at_, end_, value, fast_float::parse_options(fast_float::chars_format::general, dialect_.decimal));
  if (error != std::errc() || !ends_cell(stop) || !std::isfinite(value)) return false;
  record.cells.emplace_back(at_, stop - at_);
  record.numbers.push_back(value);
  at_ = stop;
  return true;
}

bool RecordReader::take_quoted(Record& record) {
  const char* const opening = at_;
  const std::string_view text = rest().substr(1);
  size_t closing = text.find('"');
  bool escapes = false;
  for (; closing != std::string_view::npos && text.substr(closing).starts_with("\"\""); escapes = true) {
    closing = text.find('"', closing + 2);
  }
  std::string_view cell = text.substr(0, closing);
  const size_t line_ends = count_line_ends(cell);

  record.ran_out = closing == std::string_view::npos;
  at_ = record.ran_out ? end_ : cell.data() + cell.size() + 1;
  if (dialect_.delimiter != Dialect::kBlanks) skip_blanks();
  if (record.ran_out || !ends_cell(at_)) {
    // Within one line, as in `"Big" Joe`, the quotes are simply a part of the text.
    if (line_ends == 0 && !record.ran_out) {
      at_ = opening;
      return false;
    }
    record.open_quote_line = line_;
  }
  line_ += line_ends;

  if (escapes) {
    std::string& plain = record.unescaped.emplace_back();
    for (size_t i = 0; i < cell.size(); i += cell[i] == '"' ? 2 : 1) plain += cell[i];
    cell = plain;
  }
  record.cells.push_back(trim(cell));
  return true;
}

void RecordReader::take_cell(Record& record) {
  record.numbers.push_back(kMissing);
  if (at_ != end_ && *at_ == '"' && take_quoted(record)) return;
  const char* const start = at_;
  while (!ends_cell(at_)) ++at_;
  std::string_view cell = trim({start, static_cast<size_t>(at_ - start)});
  // Exports for Excel write ="007" to keep the zeros.
  if (cell.size() > 2 && cell.starts_with("=\"") && cell.find('"', 2) == cell.size() - 1)
    cell = cell.substr(2, cell.size() - 3);
  record.cells.push_back(cell);
}

inline bool RecordReader::take_delimiter() {
  if (dialect_.delimiter == Dialect::kBlanks) {
    skip_blanks();
    return at_ != end_ && !is_line_end(*at_);
  }
  if (at_ == end_ || is_line_end(*at_)) return false;
  ++at_;
  return true;
}

bool RecordReader::next(Record& record, std::span<const Use> uses) {
  if (at_ == end_) return false;
  record.cells.clear();
  record.numbers.clear();
  record.unescaped.clear();
  record.line = line_;
  record.open_quote_line = 0;

  if (dialect_.decimal == dialect_.delimiter) uses = {};  // such numbers are quoted
  const char* const start = at_;
  do {
    skip_blanks();
    const size_t column = record.cells.size();
    if (column >= uses.size() || uses[column] != Use::number || !take_number(record)) take_cell(record);
  } while (record.open_quote_line == 0 && record.cells.size() <= kMaxColumns && take_delimiter());

  while (at_ != end_ && !is_line_end(*at_)) ++at_;  // only after a fault
  record.text = {start, static_cast<size_t>(at_ - start)};
  if (at_ != end_) at_ += rest().starts_with("\r\n") ? 2 : 1;
  ++line_;
  return true;
}

}  // namespace manyfit
