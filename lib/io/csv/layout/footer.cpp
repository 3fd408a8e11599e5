#include "lib/io/csv/layout/footer.hpp"

#include <array>

#include "lib/io/cells/numbers.hpp"
#include "lib/io/cells/text.hpp"

namespace manyfit {
namespace {

enum class Line {
  row,
  blank,
  opener,    ///< Cannot be a row, so a footer may start with it.
  sentence,  ///< Starts one only after a blank line.
  follower,  ///< Belongs to a footer that has started above it.
};

bool is_total_label(std::string_view cell) {
  take_suffix(cell, ":");
  return is_one_of(cell, {"total", "totals", "grand total", "sum", "summe", "gesamt", "gesamtergebnis", "insgesamt",
                          "totaal", "totale", "total général", "total general", "total geral", "Итого", "合计", "总计",
                          "合計", "総計", "합계"});
}

/// "(40 rows)" of psql, and the like from other SQL clients.
bool counts_rows(std::string_view line) {
  if (line.size() > 1 && line[0] == '(') line.remove_prefix(1);
  if (line.empty() || !is_digit(line[0])) return false;
  line.remove_prefix(std::min(line.find_first_not_of("0123456789"), line.size()));
  return is_one_of(line, {" row)", " rows)", " row affected)", " rows affected)", " rows selected."}) ||
         line.starts_with(" rows in set");
}

bool is_ruled_line(std::string_view line) {
  return line.find_first_not_of("-=+| ") == std::string_view::npos &&
         (line.find("----") != std::string_view::npos || line.find("====") != std::string_view::npos);
}

bool starts_as_note(std::string_view cell) {
  const size_t colon = cell.find(':');
  const auto starts_with = [&](std::string_view mark) { return cell.starts_with(mark); };
  return std::ranges::any_of(std::array{"©", "*", "†", "¹", "(1) ", "[1] ", "1) "}, starts_with) ||
         (colon != std::string_view::npos &&
          is_one_of(trim(cell.substr(0, colon)), {"source", "sources", "data source", "note", "notes", "footnote",
                                                  "quelle", "hinweis", "fuente", "fonte", "nota", "bron"}));
}

/// `above` is the text before the line.
Line classify(std::string_view line, std::string_view above, const Layout& layout) {
  Record record;
  if (!RecordReader(line, layout.dialect).next(record) || record.blank()) return Line::blank;
  if (record.open_quote_line != 0) return Line::row;
  const std::vector<std::string_view>& cells = record.cells;
  const auto first = std::ranges::find_if_not(cells, &std::string_view::empty);
  const bool alone = std::all_of(first + 1, cells.end(), [](std::string_view cell) { return cell.empty(); });
  const bool complete =
      cells.size() > 1 && cells.size() == layout.fields.size() && std::ranges::none_of(cells, &std::string_view::empty);
  if (layout.keeps_totals && complete && !layout.fields[0].typed && !starts_as_note(*first)) return Line::row;
  // A label that the table has used before is one of its categories.
  const auto is_new = [&] { return above.find(*first) == std::string_view::npos; };
  if (is_total_label(*first) && is_new()) return Line::opener;
  if (is_average_label(*first) || is_one_of(*first, {"median", "min", "max", "minimum", "maximum", "count"}))
    return is_new() ? Line::follower : Line::row;
  if (counts_rows(trim(line)) || is_ruled_line(line) || (alone && (*first == "```" || *first == "\x1A")))
    return Line::opener;
  if (layout.required_cells < 2 || first != cells.begin() || looks_like_number(*first)) return Line::row;
  if (starts_as_note(*first) && (alone || cells.size() != layout.fields.size()) &&
      first->find(' ') != std::string_view::npos)
    return Line::opener;
  if (!alone) return Line::row;
  return first->find(' ') != std::string_view::npos ? Line::sentence : Line::follower;
}

}  // namespace

bool is_average_label(std::string_view cell) {
  take_suffix(cell, ":");
  return is_one_of(cell, {"average", "avg", "mean", "mittelwert", "durchschnitt", "moyenne", "promedio", "平均"});
}

size_t find_footer(std::string_view text, const Layout& layout) {
  constexpr size_t kMostLines = 40;
  size_t footer = text.size();
  size_t sentence = text.size();  // where the line below starts, if it is one
  size_t lines = 0;
  for (std::string_view above = text; !above.empty() && lines < kMostLines;) {
    if (!take_suffix(above, "\r\n") && is_line_end(above.back())) above.remove_suffix(1);
    const size_t start = above.find_last_of("\r\n") + 1;
    const Line line = classify(above.substr(start), above.substr(0, start), layout);
    above = above.substr(0, start);
    if (line == Line::row) break;
    if (line == Line::opener) footer = start;
    if (line == Line::blank) footer = std::min(footer, sentence);
    sentence = line == Line::sentence ? start : text.size();
    lines += static_cast<size_t>(line != Line::blank);
  }
  return footer;
}

}  // namespace manyfit
