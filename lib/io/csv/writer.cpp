#include "lib/io/csv/writer.hpp"

#include <cmath>
#include <iterator>

#include <fmt/format.h>

#include "lib/io/cells/numbers.hpp"
#include "lib/io/cells/text.hpp"

namespace manyfit {
namespace {

/// A spreadsheet evaluates what starts with = + - or @. A number, or signs alone ("+", "--"), can do no harm.
bool is_formula(std::string_view text) {
  text = trim(text);
  return !text.empty() && std::string_view("=+-@").find(text[0]) != std::string_view::npos &&
         text.find_first_not_of("=+-@/ ") != std::string_view::npos && !looks_like_number(text);
}

}  // namespace

void CsvWriter::begin_cell() {
  if (cells_in_row_++ == 0) return;
  text_ += ',';
  row_is_blank_ = false;
}

void CsvWriter::add(std::string_view text) {
  begin_cell();
  if (text.empty()) return;
  row_is_blank_ = false;
  // Semicolons and tabs are quoted too: a spreadsheet may split on them, and then meet a formula.
  const bool quoted = text.find_first_of(",;\t\"\r\n") != std::string_view::npos || trim(text) != text;
  if (quoted) text_ += '"';
  if (guard_formulas_ && is_formula(text)) {
    text_ += '\'';
    ++guarded_;
  }
  for (const char c : text) text_.append(c == '"' ? 2 : 1, c);
  if (quoted) text_ += '"';
}

void CsvWriter::add_number(auto number) {
  begin_cell();
  if (std::isnan(number)) return;
  row_is_blank_ = false;
  fmt::format_to(std::back_inserter(text_), "{}", number);
}

void CsvWriter::add(float number) { add_number(number); }
void CsvWriter::add(double number) { add_number(number); }

void CsvWriter::end_row() {
  text_ += row_is_blank_ ? "\"\"\n" : "\n";  // readers skip an empty line
  cells_in_row_ = 0;
  row_is_blank_ = true;
}

}  // namespace manyfit
