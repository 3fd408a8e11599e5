#include "lib/io/csv/layout/header.hpp"

#include <map>
#include <utility>

#include "lib/io/cells/numbers.hpp"
#include "lib/io/cells/text.hpp"
#include "lib/io/table/identifiers.hpp"
#include "lib/io/table/table_data.hpp"

namespace manyfit {
namespace {

constexpr size_t kMostRowsAbove = 50;

/// What the body of the table looks like, and how a row compares with it.
class Body {
 public:
  Body(std::span<const SampleRow> rows, const MissingMarks& missing) : rows_(rows), missing_(missing) {
    std::map<size_t, size_t> counts;
    for (const SampleRow& row : rows) {
      if (++counts[row.cells.size()] >= counts[width_]) width_ = row.cells.size();
    }
    for (size_t column = 0; column < width_; ++column) {
      size_t typed = 0;
      size_t words = 0;
      for (const SampleRow& row : rows.subspan(rows.size() > 1 ? 1 : 0)) {
        if (row.cells.size() != width_ || missing.among_numbers(row.cells[column])) continue;
        ++(is_typed(row.cells[column]) ? typed : words);
      }
      typed_.push_back(typed > 0 && typed >= words);
      used_ += static_cast<size_t>(typed + words > 0);
    }
    typed_columns_ = static_cast<size_t>(std::ranges::count(typed_, true));
  }

  const std::vector<bool>& typed() const { return typed_; }
  size_t typed_columns() const { return typed_columns_; }

  /// Not a title or a note: it has most of the cells.
  bool is_full(const SampleRow& row) const { return row.cells.size() + 1 >= used_ && 2 * count_filled(row) > used_; }

  /// How many of the typed columns have a word in this row, and how many a value.
  std::pair<size_t, size_t> words_and_values(const SampleRow& row) const {
    size_t words = 0;
    size_t values = 0;
    for (size_t column = 0; column < std::min(width_, row.cells.size()); ++column) {
      if (!typed_[column] || missing_.among_numbers(row.cells[column])) continue;
      ++(is_typed(row.cells[column]) ? values : words);
    }
    return {words, values};
  }

  bool only_words(const SampleRow& row) const {
    const auto [words, values] = words_and_values(row);
    return words > 0 && values == 0;
  }

  /// Whether most of a row's cells come again below it, as categories do and names do not.
  bool recurs(size_t index) const {
    const std::vector<std::string>& cells = rows_[index].cells;
    size_t recurring = 0;
    for (size_t column = 0; column < cells.size(); ++column) {
      recurring += static_cast<size_t>(std::ranges::any_of(rows_.subspan(index + 1), [&](const SampleRow& row) {
        return row.cells != cells && column < row.cells.size() && row.cells[column] == cells[column];
      }));
    }
    return 2 * recurring > cells.size();
  }

  /// Whether a row has a category that comes again below it, as a row of units does not.
  bool shares_a_label(size_t index) const {
    const std::vector<std::string>& cells = rows_[index].cells;
    for (size_t column = 0; column < std::min(width_, cells.size()); ++column) {
      if (typed_[column] || missing_.among_numbers(cells[column])) continue;
      const auto same = [&](const SampleRow& row) {
        return row.cells != cells && column < row.cells.size() && row.cells[column] == cells[column];
      };
      if (std::ranges::any_of(rows_.subspan(index + 1), same)) return true;
    }
    return false;
  }

  bool is_short_by_one(const SampleRow& row) const { return row.cells.size() + 1 == width_; }

 private:
  std::span<const SampleRow> rows_;
  const MissingMarks& missing_;
  size_t width_ = 0;
  size_t used_ = 0;
  size_t typed_columns_ = 0;
  std::vector<bool> typed_;
};

/// A word and then wavelengths or ages: rising whole numbers, each far from all the values below it.
bool names_a_scale(std::span<const SampleRow> rows) {
  constexpr size_t kFewest = 3;
  const std::vector<std::string>& cells = rows[0].cells;
  const auto numbers = static_cast<size_t>(std::ranges::find_if(cells, is_typed) - cells.begin());
  if (numbers == 0 || cells.size() < numbers + 2 || rows.size() <= kFewest) return false;
  double previous = -1;
  for (size_t column = numbers; column < cells.size(); ++column) {
    const double name = parse_plain_number(cells[column], '.').value_or(-1);
    if (name <= previous || !std::ranges::all_of(cells[column], is_digit)) return false;
    previous = name;
    for (const SampleRow& row : rows.subspan(1)) {
      if (column >= row.cells.size()) continue;
      std::optional<double> value = parse_plain_number(row.cells[column], '.');
      if (!value) value = parse_plain_number(row.cells[column], ',');
      if (value && 2 * *value >= name && *value <= 2 * name) return false;
    }
  }
  // Rows of counts can differ as much by chance, but seldom in even steps.
  const auto at = [&](size_t column) { return parse_plain_number(cells[column], '.').value_or(0); };
  const auto has_fraction = [](const std::string& cell) { return cell.find_first_of(".,") != std::string::npos; };
  const double step = at(numbers + 1) - at(numbers);
  const bool even =
      cells.size() >= numbers + kFewest && step > 1 && at(cells.size() - 1) - at(cells.size() - 2) == step;
  return even || is_identifier_name(cells[0]) ||
         (rows[1].cells.size() == cells.size() &&
          std::ranges::all_of(std::span(rows[1].cells).subspan(numbers), has_fraction));
}

bool holds_known_names(const SampleRow& row, const NameIndex* known) {
  if (known == nullptr) return false;
  size_t words = 0;
  size_t all = 0;
  for (const std::string& cell : row.cells) {
    if (cell.empty() || !(known->find(cell) || known->find(numbered_name(cell, 1)))) continue;
    ++all;
    words += static_cast<size_t>(!is_typed(cell));
  }
  return (words > 0 && 2 * all >= count_filled(row)) ||
         (all > 2 && all == count_distinct(row) && all == count_filled(row));
}

/// The first row of the table, past titles and any block of notes that a blank line sets off.
size_t skip_preamble(std::span<const SampleRow> rows, const Body& body) {
  const size_t limit = std::min(rows.size(), kMostRowsAbove);
  size_t start = 0;
  while (start < limit && !body.is_full(rows[start])) ++start;
  if (start == limit) return 0;

  size_t values_above = 0;
  for (size_t i = start + 1; i + 1 < limit && values_above < 3; ++i) {
    if (rows[i].cells == rows[start].cells) break;
    const bool names = body.is_full(rows[i]) && body.only_words(rows[i]) && !body.only_words(rows[i + 1]);
    const bool convincing = body.typed_columns() > 1 || values_above == 0;
    if (rows[i].after_blank && names && convincing) return i;
    values_above += static_cast<size_t>(body.words_and_values(rows[i]).second > 0);
  }
  return start;
}

/// The line that Markdown and SQL clients draw below the names.
bool is_rule(const SampleRow& row) {
  const auto is_dashes = [&](const std::string& cell) {
    return cell.find_first_not_of("-=:+") == std::string::npos && (cell.size() != 1 || row.cells.size() > 1);
  };
  return std::ranges::all_of(row.cells, is_dashes);
}

bool is_header(std::span<const SampleRow> rows, size_t index, const Body& body, const HeaderHints& hints) {
  const SampleRow& row = rows[index];
  if (hints.header.has_value()) return *hints.header;
  if (holds_known_names(row, hints.known)) return true;
  if (body.is_short_by_one(row) && std::ranges::none_of(row.cells, is_typed)) return true;
  if (body.typed_columns() == 0) return std::ranges::none_of(row.cells, is_typed) && !body.recurs(index);
  return body.words_and_values(row).first > 0 || (index + 1 < rows.size() && counts_columns(row, rows[index + 1])) ||
         names_a_scale(rows.subspan(index));
}

/// Where names come twice, as under the groups of pandas or the merged cells of Excel, several rows make the name.
SampleRow join_names(std::span<const SampleRow> rows) {
  SampleRow names = rows.back();
  for (size_t above = rows.size() - 1; above-- > 0;) {
    const SampleRow& groups = rows[above];
    names.cells.resize(std::max(names.cells.size(), groups.cells.size()));
    std::string_view group;
    for (size_t i = 0; i < names.cells.size(); ++i) {
      std::string& name = names.cells[i];
      if (!groups.cell(i).empty()) group = groups.cell(i);
      if (!name.empty() && !group.empty()) name.insert(0, std::string(group) + "_");
      if (name.empty()) name = groups.cell(i);
    }
  }
  return names;
}

bool has_repeats(const SampleRow& row) { return count_distinct(row) < count_filled(row); }

/// pandas names its index on a line of its own, below a header of several rows or a printed one.
void name_index(std::span<const SampleRow> rows, const Body& body, Heading& heading, size_t header) {
  std::vector<std::string>& names = heading.names;
  for (size_t i = header + 1; i <= heading.data && i + 1 < rows.size(); ++i) {
    const std::vector<std::string>& cells = rows[i].cells;
    if (std::ranges::any_of(cells, is_typed)) return;
    const auto unnamed = std::ranges::find_if_not(names, &std::string::empty) - names.begin();
    const auto filled = std::ranges::find(cells, "") - cells.begin();
    const bool printed = rows[header].indented && body.is_short_by_one(rows[header]) && cells.size() == 1;
    const bool saved = i > 1 && unnamed > 0 && filled == unnamed && std::cmp_equal(count_filled(rows[i]), filled) &&
                       cells.size() == names.size() && rows[i - 2].cells.size() == names.size();
    if (!printed && !saved) continue;
    if (printed) names.emplace(names.begin());
    std::copy_n(cells.begin(), filled, names.begin());
    heading.data = std::max(heading.data, i + 1);
    return;
  }
}

void complete_names(std::span<const SampleRow> rows, const Body& body, Heading& heading, size_t header) {
  const SampleRow& row = rows[header];
  const auto fits = [&](const SampleRow& other) {
    return other.cells.size() == row.cells.size() && count_filled(other) > 1 && !is_rule(other) &&
           other.cells != row.cells;
  };
  size_t first = header;
  size_t end = header + 1;
  if (has_repeats(row) && header > 0 && fits(rows[header - 1]) && !row.after_blank) {
    --first;
  } else if (end < heading.data && fits(rows[end])) {
    bool gaps = false;
    for (size_t i = 1; i < row.cells.size(); ++i) gaps = gaps || (row.cells[i].empty() && !rows[end].cells[i].empty());
    if (has_repeats(row) || gaps) ++end;
  }
  const auto joined = [&] { return join_names(rows.subspan(first, end - first)); };
  while (end < heading.data && !is_rule(rows[end]) && rows[end].cells != row.cells && has_repeats(joined())) ++end;
  heading.names = joined().cells;
  heading.top = std::min(heading.top, first);
  name_index(rows, body, heading, header);
}

/// A header whose rows the user has counted. One row gives the names if it tells all the columns apart by itself.
Heading count_heading(std::span<const SampleRow> rows, const Body& body, size_t top, const HeaderHints& hints) {
  // Groups, and names with gaps, fill too few cells to be taken for the table's first row.
  const auto continues_upward = [&] {
    const SampleRow& above = rows[top - 1];
    return !rows[top].after_blank && above.cells.size() == rows[top].cells.size() && count_to_last_filled(above) > 1;
  };
  const size_t first_full = top;
  while (top > 0 && first_full - top + 1 < hints.header_rows && continues_upward()) --top;
  size_t end = top + 1;
  for (size_t count = 1; end < rows.size(); ++end) {
    count += 1 + rows[end].line - rows[end - 1].next_line;
    if (count > hints.header_rows) break;
  }
  const std::span<const SampleRow> header = rows.subspan(top, end - top);
  const SampleRow joined = join_names(header);
  const auto whole = std::ranges::find(header, count_filled(joined), count_distinct);
  const auto most = std::ranges::max_element(header, {}, count_distinct);
  if (end < rows.size() && is_rule(rows[end])) ++end;
  return {top + static_cast<size_t>(most - header.begin()), end,
          end < rows.size() ? Body(rows.subspan(end - 1), hints.missing).typed() : body.typed(),
          whole == header.end() ? joined.cells : whole->cells, top};
}

}  // namespace

bool counts_columns(const SampleRow& row, const SampleRow& below) {
  std::vector<double> numbers;
  bool fractions_below = false;
  for (size_t column = 0; column < row.cells.size(); ++column) {
    const std::string& cell = row.cells[column];
    if (cell.empty() || !std::ranges::all_of(cell, is_digit)) continue;
    numbers.push_back(parse_plain_number(cell, '.').value_or(0));
    if (numbers.size() > 1 && numbers.back() != numbers[numbers.size() - 2] + 1) return false;
    fractions_below = fractions_below ||
                      (column < below.cells.size() && below.cells[column].find_first_of(".,") != std::string::npos);
  }
  if (numbers.size() < 2) return false;
  if (numbers[0] >= 1900 && numbers.back() <= 2100) return fractions_below || numbers.size() > 2;
  const bool unnamed_index = row.cells[0].empty() && below.cells[0] == "0";
  return numbers[0] == 0 && numbers.size() == count_filled(row) &&
         (unnamed_index || fractions_below || numbers.size() >= 5);
}

Heading find_heading(std::span<const SampleRow> rows, const HeaderHints& hints) {
  const Body body(rows, hints.missing);
  const size_t start = hints.starts_here ? 0 : skip_preamble(rows, body);
  if (hints.header_rows > 0) return count_heading(rows, body, start, hints);
  Heading heading{std::nullopt, start, body.typed(), {}, start, start > 0};
  if (!is_header(rows, heading.data, body, hints)) {
    // Without names below them, only lone cells of text are titles. Anything else is kept, and judged as a row.
    const auto is_title = [](const SampleRow& row) {
      return count_filled(row) == 1 && std::ranges::none_of(row.cells, is_typed);
    };
    size_t first = 0;
    while (first < heading.data && is_title(rows[first])) ++first;
    const bool sparse_names =
        first < heading.data && std::ranges::none_of(rows[first].cells, is_typed) &&
        (body.only_words(rows[first]) || rows[first].cells.size() < rows[heading.data].cells.size());
    heading.top = heading.data = first;
    if (sparse_names && hints.header != false) {
      heading.header = heading.data++;
      heading.names = rows[first].cells;
    }
    return heading;
  }

  // Group names may stand above the names, and units below: the row with the most different cells has the names.
  heading.header = heading.data++;
  if (heading.data < rows.size() && is_rule(rows[heading.data])) ++heading.data;
  while (heading.data + 1 < rows.size() && heading.data < *heading.header + 3 && body.only_words(rows[heading.data])) {
    const SampleRow& row = rows[heading.data];
    const bool more_names = count_distinct(row) > count_distinct(rows[*heading.header]);
    // With only one column of numbers, a word there may be a slip in the first row of data.
    if (body.typed_columns() < 2 && !more_names && row.cells != rows[*heading.header].cells) break;
    if (!more_names && body.shares_a_label(heading.data)) break;
    if (more_names && !holds_known_names(rows[*heading.header], hints.known)) heading.header = heading.data;
    ++heading.data;
  }
  complete_names(rows, body, heading, *heading.header);
  return heading;
}

}  // namespace manyfit
