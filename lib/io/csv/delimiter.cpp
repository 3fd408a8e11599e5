#include "lib/io/csv/delimiter.hpp"

#include <map>
#include <vector>

#include "lib/core/fail.hpp"
#include "lib/io/cells/dates.hpp"
#include "lib/io/cells/numbers.hpp"
#include "lib/io/cells/text.hpp"
#include "lib/io/csv/records.hpp"

namespace manyfit {
namespace {

constexpr size_t kSampleRecords = 60;
constexpr size_t kCellsTried = 20;

struct Split {
  size_t width = 0;      ///< The commonest count of cells.
  double agreement = 0;  ///< The share of records that have it.
  bool first_agrees = false;
  bool lone_first = false;
  double measures = 0;     ///< The share of filled cells that are numbers with a unit.
  double typed = 0;        ///< The share of filled cells that are numbers or dates.
  bool lone_name = false;  ///< Whether one cell of text stands right above numbers.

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
  Split split;
  Record record;
  for (RecordReader reader(sample, {delimiter}); widths.size() < kSampleRecords && reader.next(record);) {
    if (record.blank()) continue;
    for (const std::string_view cell : std::span(record.cells).first(std::min(kCellsTried, record.cells.size()))) {
      filled += static_cast<size_t>(!cell.empty());
      typed += static_cast<size_t>(looks_like_number(cell) || looks_like_date(cell));
      measures += static_cast<size_t>(delimiter == Dialect::kSingleColumn && has_unit(cell));
    }
    split.typed = static_cast<double>(typed) / static_cast<double>(std::max<size_t>(filled, 1));
    if (widths.size() == 1) split.lone_name = widths[0] == 1 && typed == record.cells.size() && filled == typed + 1;
    widths.push_back(record.cells.size());
    if (++counts[widths.back()] >= counts[split.width]) split.width = widths.back();
  }
  if (widths.empty()) return split;
  split.agreement = static_cast<double>(counts[split.width]) / static_cast<double>(widths.size());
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
  for (const char delimiter : {'\t', ';', '|', ',', Dialect::kBlanks}) {
    const Split split = try_delimiter(sample, delimiter);
    if (split.width < 2) continue;
    // One name above "1,5" and "2,25" is one column, with decimal commas.
    if (split.lone_name && whole.typed >= 0.5 && split.width == 2) continue;
    // So is one name above "12 kg".
    if (split.lone_first && whole.measures >= 0.5) continue;
    // Blanks are a part of ordinary text, so they have to do clearly better.
    const bool blanks = delimiter == Dialect::kBlanks;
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
    refuse("--delimiter cannot be {}: give one character such as ';', or tab, space or none.", excerpt(name));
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
