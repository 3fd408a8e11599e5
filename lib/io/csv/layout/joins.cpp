#include "lib/io/csv/layout/joins.hpp"

#include <cmath>

#include "lib/io/cells/numbers.hpp"
#include "lib/io/csv/layout/sample.hpp"

namespace manyfit {
namespace {

/// Of bare text, beyond as many as stand above the first header.
constexpr size_t kMoreTitleLines = 4;

bool repeats_header(const Record& record, const Layout& layout) {
  const auto may_be_data = [](std::string_view cell) { return cell.empty() || looks_like_number(cell); };
  return std::ranges::equal(record.cells, layout.header) && !std::ranges::all_of(record.cells, may_be_data);
}

}  // namespace

size_t lines_through_header(std::string_view text, const Layout& layout) {
  Record record;
  for (RecordReader reader(text, layout.dialect);
       reader.line() <= layout.lines_above_header + kMoreTitleLines && reader.next(record);) {
    if (repeats_header(record, layout)) return reader.line() - 1;
  }
  return 0;
}

bool Joins::is_beside_header(const Record& record) const {
  return std::ranges::any_of(layout_.beside_header,
                             [&](const auto& cells) { return std::ranges::equal(record.cells, cells); });
}

/// It has the wrong count of cells, nothing but a first word, or a word where the table has numbers or dates. Where
/// the table has only words, all that gives a title away is that it stops short.
bool Joins::is_unlike_a_row(const Record& record) const {
  const std::vector<std::string_view>& cells = record.cells;
  const size_t used = count_to_last_filled(record);
  if (cells.size() < layout_.fewest_cells || used > layout_.fields.size()) return true;
  if (used == 1 && layout_.fewest_cells > 1 && !is_typed(cells[0])) return true;
  if (used < layout_.fewest_cells && std::ranges::none_of(layout_.fields, &Layout::Field::typed)) return true;
  for (size_t i = 0; i < used; ++i) {
    const bool unparsed = layout_.fields[i].typed && std::isnan(record.numbers[i]);
    if (unparsed && !layout_.conventions.missing.among_numbers(cells[i]) && !is_typed(cells[i])) return true;
  }
  return false;
}

bool Joins::header_follows(const Record& record, const RecordReader& reader, size_t lines) {
  if (!scout_ || scout_->line() < reader.line()) scout_ = reader;
  Record below;
  while (header_line_ <= record.line && scout_->line() <= record.line + lines && scout_->next(below)) {
    if (repeats_header(below, layout_)) header_line_ = below.line;
  }
  return header_line_ > record.line && header_line_ <= record.line + lines;
}

Joins::Part Joins::part_of(const Record& record, const RecordReader& reader) {
  if (repeats_header(record, layout_)) {
    after_header_ = true;
    in_titles_ = false;
    return Part::header;
  }
  const bool beside = is_beside_header(record);
  after_header_ = after_header_ && beside && record.line > layout_.data_line;
  if (after_header_) return Part::beside_header;
  if (layout_.header.empty()) return Part::none;

  // What stood above the first header may stand above this one, and a few more lines of bare text.
  const size_t above = layout_.lines_above_header;
  in_titles_ =
      in_titles_ || (above > 0 && (beside || is_unlike_a_row(record)) && header_follows(record, reader, above));
  if (in_titles_) return beside ? Part::beside_header : Part::title;
  const bool bare_text = record.cells.size() == 1 && layout_.fewest_cells > 1 && !is_typed(record.cells[0]);
  return bare_text && header_follows(record, reader, above + kMoreTitleLines) ? Part::title : Part::none;
}

}  // namespace manyfit
