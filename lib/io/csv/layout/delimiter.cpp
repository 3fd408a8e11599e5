#include "lib/io/csv/layout/delimiter.hpp"

#include <array>
#include <map>
#include <set>
#include <vector>

#include "lib/core/fail.hpp"
#include "lib/io/cells/numbers.hpp"
#include "lib/io/cells/text.hpp"
#include "lib/io/csv/layout/sample.hpp"
#include "lib/io/csv/records.hpp"

namespace manyfit {
namespace {

constexpr size_t kSampleRecords = 60;
constexpr size_t kCellsTried = 20;

struct Split {
  size_t width = 0;      ///< The commonest count of cells.
  double agreement = 0;  ///< The fraction of records that have it.
  bool first_agrees = false;
  bool lone_first = false;
  double measures = 0;          ///< The fraction of filled cells that are numbers with a unit.
  double typed = 0;             ///< The fraction of filled cells that are numbers or dates.
  bool lone_name = false;       ///< Whether one cell of text stands right above numbers.
  bool has_names = false;       ///< Whether a record of that width has neither numbers nor dates.
  bool decimal_commas = false;  ///< Whether most of the cells that have a comma are numbers.

  double score() const { return 2 * agreement + typed + (first_agrees ? 1 : 0); }
};

bool has_unit(std::string_view cell) {
  std::optional<Quantity> quantity = parse_quantity(cell, '.');
  if (!quantity) quantity = parse_quantity(cell, ',');
  return quantity && !quantity->unit.empty();
}

Split try_delimiter(std::string_view sample, char delimiter) {
  std::vector<size_t> widths;
  std::map<size_t, size_t> counts;
  size_t filled = 0;
  size_t typed = 0;
  size_t measures = 0;
  size_t with_comma = 0;
  size_t numbers_with_comma = 0;
  std::set<size_t> widths_of_words;
  std::map<size_t, size_t> filled_widths;
  Split split;
  Record record;
  for (RecordReader reader(sample, {delimiter}); widths.size() < kSampleRecords && reader.next(record);) {
    if (record.blank()) continue;
    const size_t typed_above = typed;
    for (const std::string_view cell : std::span(record.cells).first(std::min(kCellsTried, record.cells.size()))) {
      filled += static_cast<size_t>(!cell.empty());
      typed += static_cast<size_t>(is_typed(cell));
      const bool comma = cell.find(',') != std::string_view::npos;
      with_comma += static_cast<size_t>(comma);
      numbers_with_comma += static_cast<size_t>(comma && !cell.ends_with(',') && looks_like_number(cell));
      measures += static_cast<size_t>(delimiter == Dialect::kSingleColumn && has_unit(cell));
    }
    split.typed = static_cast<double>(typed) / static_cast<double>(std::max<size_t>(filled, 1));
    if (widths.size() == 1) split.lone_name = widths[0] == 1 && typed == record.cells.size() && filled == typed + 1;
    widths.push_back(record.cells.size());
    if (typed == typed_above) widths_of_words.insert(widths.back());
    const auto last = std::find_if(record.cells.rbegin(), record.cells.rend(), [](auto cell) { return !cell.empty(); });
    ++filled_widths[static_cast<size_t>(record.cells.rend() - last)];
    if (++counts[widths.back()] >= counts[split.width]) split.width = widths.back();
  }
  if (widths.empty()) return split;
  // Spreadsheets end some rows with delimiters for the empty cells, and others without.
  const size_t agreeing =
      std::max({counts[split.width], filled_widths[split.width], split.width > 2 ? filled_widths[split.width - 1] : 0});
  split.has_names = widths_of_words.contains(split.width);
  split.decimal_commas = 2 * numbers_with_comma > with_comma;
  split.agreement = static_cast<double>(agreeing) / static_cast<double>(widths.size());
  split.lone_first = widths[0] == 1;
  split.measures = static_cast<double>(measures) / static_cast<double>(std::max<size_t>(filled, 1));
  // R leaves the name of its first column out, and some programs end only the rows with a delimiter.
  split.first_agrees = widths[0] == split.width || (widths[0] > 1 && widths[0] + 1 == split.width);
  return split;
}

}  // namespace

char guess_delimiter(std::string_view sample) {
  const Split whole = try_delimiter(sample, Dialect::kSingleColumn);
  char best = Dialect::kSingleColumn;
  double best_score = 0;
  constexpr std::array kDelimiters{'\t', ';', '|', ',', Dialect::kBlanks};
  std::map<char, Split> splits;
  for (const char delimiter : kDelimiters) splits[delimiter] = try_delimiter(sample, delimiter);
  // A cut at each decimal comma makes two numbers of one, and so would look the better for it.
  const auto explains_commas = [&](char delimiter) {
    const Split& split = splits[delimiter];
    return delimiter != ',' && split.width > (delimiter == Dialect::kBlanks ? 2 : 1) && split.decimal_commas &&
           split.agreement >= splits[','].agreement;
  };
  for (const char delimiter : kDelimiters) {
    const Split& split = splits[delimiter];
    if (split.width < 2 || (delimiter == ',' && std::ranges::any_of(kDelimiters, explains_commas))) continue;
    // One name above "1,5" and "2,25" is one column, with decimal commas.
    if (split.lone_name && whole.typed >= 0.5 && split.width == 2) continue;
    // So is one name above "12 kg".
    if (split.lone_first && whole.measures >= 0.5) continue;
    // Blanks are a part of ordinary text, so they have to do clearly better.
    const bool blanks = delimiter == Dialect::kBlanks;
    // Where tabs part the names as well as the rows, blanks would only cut up the titles.
    if (blanks && splits['\t'].has_names && splits['\t'].width == split.width &&
        splits['\t'].agreement + 0.2 > split.agreement && !splits['\t'].first_agrees)
      continue;
    if (blanks && split.typed < 0.25 && !(split.first_agrees && split.agreement > 0.9)) continue;
    const double score = split.score() - (blanks ? 0.3 : 0);
    if (score > best_score) {
      best = delimiter;
      best_score = score;
    }
  }
  return best;
}

char delimiter_named(std::string_view name) {
  if (is_one_of(name, {"tab", "\\t"})) return '\t';
  if (is_one_of(name, {"space", "spaces", "whitespace"})) return Dialect::kBlanks;
  if (is_one_of(name, {"comma"})) return ',';
  if (is_one_of(name, {"semicolon"})) return ';';
  if (is_one_of(name, {"pipe"})) return '|';
  if (is_one_of(name, {"none"})) return Dialect::kSingleColumn;
  if (name.size() != 1 || is_digit(name[0]) || is_letter(name[0]) || (name[0] & 0x80) != 0 ||
      name.find_first_of("\"\r\n.-+") == 0) {
    refuse("⟦delimiter⟧ cannot be {}: give one character such as ';', or tab, space or none.", excerpt(name));
  }
  return name[0];
}

std::string describe_delimiter(char delimiter) {
  switch (delimiter) {
    case ',': return "commas";
    case ';': return "semicolons";
    case '\t': return "tabs";
    case Dialect::kBlanks: return "blanks";
    case Dialect::kSingleColumn: return "nothing: there is one column";
    default: return excerpt({&delimiter, 1});
  }
}

}  // namespace manyfit
