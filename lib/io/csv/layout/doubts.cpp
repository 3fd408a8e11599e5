#include "lib/io/csv/layout/doubts.hpp"

#include <cmath>
#include <map>

#include <fmt/ranges.h>

#include "lib/core/fail.hpp"
#include "lib/core/vectors.hpp"
#include "lib/io/cells/numbers.hpp"
#include "lib/io/cells/text.hpp"
#include "lib/io/csv/layout/delimiter.hpp"
#include "lib/io/table/table_data.hpp"

namespace manyfit {
namespace {

using Rows = std::span<const SampleRow>;

/// Fewer rows than this say too little about what is usual in a table.
constexpr size_t kTellingRows = 8;
constexpr size_t kManyRows = 20;

std::string shown(const SampleRow& row) { return excerpt(fmt::format("{}", fmt::join(row.cells, " | "))); }

double number_of(const SampleRow& row, size_t column) {
  const std::optional<double> value = parse_plain_number(row.cell(column), '.');
  return value ? *value : parse_plain_number(row.cell(column), ',').value_or(kMissing);
}

bool rises_or_falls(const SampleRow& row, std::span<const size_t> columns) {
  size_t rises = 0;
  size_t falls = 0;
  for (size_t i = 1; i < columns.size(); ++i) {
    const double step = number_of(row, columns[i]) - number_of(row, columns[i - 1]);
    rises += static_cast<size_t>(step > 0);
    falls += static_cast<size_t>(step < 0);
  }
  return std::max(rises, falls) + 1 == columns.size();
}

/// How numbers that only rise or only fall along a row, as wavelengths do, differ from the rows below.
struct ScaleSigns {
  bool far = false;    ///< Each lies well outside the range of its column.
  bool alone = false;  ///< They are many, and no other row is in order.
};

ScaleSigns scale_signs(Rows rows, size_t index) {
  // The next rows may be scales too, and an exported scale may come again with its header.
  std::vector<const SampleRow*> below;
  for (size_t i = index + 3; i < rows.size(); ++i) {
    const auto same = [&](const SampleRow& row) { return row.cells == rows[i].cells; };
    if (std::ranges::none_of(rows.first(index + 3), same)) below.push_back(&rows[i]);
  }
  const auto numbers = indices_where(rows[index].cells.size(),
                                     [&](size_t column) { return !std::isnan(number_of(rows[index], column)); });
  std::span<const size_t> columns = numbers;
  if (columns.size() < 3 || below.size() < 2 || below.size() * columns.size() < 3 * kTellingRows) return {};
  // A number for the row may stand before a long scale, and a target after it.
  if (columns.size() >= 10) columns = columns.subspan(1, columns.size() - 2);
  if (!rises_or_falls(rows[index], columns)) return {};

  const auto is_far = [&](size_t column) {
    const double name = std::abs(number_of(rows[index], column));
    const auto reaches = [&](const SampleRow* row) { return 2 * std::abs(number_of(*row, column)) >= name; };
    const auto stays_near = [&](const SampleRow* row) { return std::abs(number_of(*row, column)) <= 2 * name; };
    return std::ranges::any_of(below, reaches) != std::ranges::any_of(below, stays_near);
  };
  const auto in_order = [&](const SampleRow* row) { return rises_or_falls(*row, columns); };
  return {std::ranges::all_of(columns, is_far),
          columns.size() >= 8 && below.size() >= kManyRows && std::ranges::none_of(below, in_order)};
}

/// What the rows below a row hold in one column.
struct ColumnBelow {
  std::map<std::string_view, size_t> words;
  double filled = 0;
  double empty = 0;

  ColumnBelow(Rows rows, size_t index, size_t column, bool typed, const MissingMarks& missing) {
    for (size_t i = index + 1; i < rows.size(); ++i) {
      // Where exports were joined, the rows of the header come again together.
      if (index > 0 && rows[i].cells == rows[index].cells && rows[i - 1].cells == rows[index - 1].cells) continue;
      const std::string_view cell = rows[i].cell(column);
      const bool absent = missing.among_numbers(cell);
      ++(absent ? empty : filled);
      if (!absent && !(typed && is_typed(cell))) ++words[cell];
    }
  }

  /// The chance of a word never seen is about the fraction of those seen once.
  double chance_of_new(std::string_view word) const {
    const auto has_digit = [](std::string_view text) { return std::ranges::any_of(text, is_digit); };
    const bool codes = std::ranges::all_of(words, [&](const auto& entry) { return has_digit(entry.first); });
    const auto once = std::ranges::count_if(words, [](const auto& entry) { return entry.second == 1; });
    return (1 + (codes && !has_digit(word) ? 0 : static_cast<double>(once))) / (1 + filled);
  }
};

/// The chance that a row of data has words as new as this row's. A first row may have numbers among its names; a row
/// under a header may not, and a gap at its start counts too.
double chance_as_data(Rows rows, size_t index, const Heading& heading, const Layout& layout, bool under_header) {
  const MissingMarks& missing = layout.conventions.missing;
  double chance = 1;
  double chance_of_gap = 1;
  for (size_t column = 0; column < heading.typed.size(); ++column) {
    const std::string_view cell = rows[index].cell(column);
    if (heading.typed[column] && is_typed(cell)) {
      if (under_header) return 1;
      continue;
    }
    const ColumnBelow below(rows, index, column, heading.typed[column], missing);
    if (missing.among_numbers(cell)) {
      if (column == 0) chance_of_gap = (1 + below.empty) / (1 + below.empty + below.filled);
    } else if (!below.words.contains(cell)) {
      chance *= below.chance_of_new(cell);
    } else if (below.words.size() > 1 || below.empty == 0 || heading.typed[column]) {
      return 1;  // but a box to tick holds its own name or nothing
    }
  }
  return under_header && chance < 1 ? chance * chance_of_gap : chance;
}

/// A header is the rule, so a file without one is doubted sooner than a row under one.
bool may_be_header(Rows rows, size_t index, const Heading& heading, const Layout& layout) {
  const bool first = index == heading.top;
  const auto [far, alone] = scale_signs(rows, index);
  // Under words or years, a first row of large and rising numbers may well be the total of the others.
  const bool expected = first || rows[index].cells[0].empty() ||
                        (scale_signs(rows, index - 1).far && !counts_columns(rows[index - 1], rows[index]));
  if (expected ? far || alone : far && alone) return true;
  return chance_as_data(rows, index, heading, layout, !first) < (first ? 0.05 : 0.001);
}

/// The count that --header-rows would give to the rows from `top` to before `end`, and the blank ones among them.
size_t count_header_rows(Rows rows, size_t top, size_t end) {
  size_t count = end - top;
  for (size_t i = top + 1; i < end; ++i) count += rows[i].line - rows[i - 1].next_line;
  return count;
}

std::string_view last_lines(std::string_view text, size_t count) {
  size_t start = text.size();
  for (; count > 0 && start > 0; --count) {
    const size_t end = text.find_last_not_of("\r\n", start - 1);
    start = end == std::string_view::npos ? 0 : text.find_last_of("\r\n", end) + 1;
  }
  return text.substr(start);
}

/// The table as its last rows in the sample show it.
class LowerRows {
 public:
  LowerRows(Rows rows, const MissingMarks& missing) : rows_(rows), missing_(missing) {
    const Rows last = rows.last(std::min(rows.size(), kManyRows));
    std::map<size_t, size_t> counts;
    for (const SampleRow& row : last) {
      if (++counts[row.cells.size()] >= counts[width_]) width_ = row.cells.size();
    }
    for (size_t column = 0; column < width_; ++column) {
      const auto values = std::ranges::count_if(last, [&](const SampleRow& row) { return is_typed(row.cell(column)); });
      if (2 * values > std::ssize(last)) typed_.push_back(column);
    }
  }

  size_t typed_columns() const { return typed_.size(); }
  bool fits(const SampleRow& row) const { return row.cells.size() == width_; }

  /// The first of several rows together that all have the table's width.
  std::optional<size_t> first_run() const {
    constexpr size_t kRun = 5;
    for (size_t i = 0, run = 0; i < rows_.size() && width_ > 1; ++i) {
      run = fits(rows_[i]) ? run + 1 : 0;
      if (run == kRun) return i + 1 - kRun;
    }
    return std::nullopt;
  }

  /// The last row of names before the numbers begin in earnest. Of one that comes again, its first place.
  std::optional<size_t> names() const {
    std::optional<size_t> found;
    for (size_t i = 0, with_values = 0; i < rows_.size() && with_values < kManyRows && !typed_.empty(); ++i) {
      if (!fits(rows_[i])) continue;
      const auto has_value = [&](size_t column) { return is_typed(rows_[i].cells[column]); };
      with_values += static_cast<size_t>(std::ranges::all_of(typed_, has_value));
      // Words right under words are units, except in two columns, where the upper are a setting and its value.
      const bool units =
          i > 0 && width_ > 2 && !rows_[i].after_blank && fits(rows_[i - 1]) && holds_names(rows_[i - 1]);
      if (!units && holds_names(rows_[i]))
        found = std::ranges::find(rows_, rows_[i].cells, &SampleRow::cells) - rows_.begin();
    }
    return found;
  }

 private:
  bool holds_names(const SampleRow& row) const {
    const auto is_word = [&](size_t column) {
      const std::string& cell = row.cells[column];
      return cell.empty() ? column == 0 && typed_.size() > 1 : !is_typed(cell) && !missing_.among_numbers(cell);
    };
    const auto shares_a_cell = [&](const SampleRow& other) {
      const auto differ = [](const std::string& a, const std::string& b) { return a != b || a.empty(); };
      return fits(other) && other.cells != row.cells && !std::ranges::equal(other.cells, row.cells, differ);
    };
    return std::ranges::all_of(typed_, is_word) && count_distinct(row) == count_filled(row) &&
           std::ranges::none_of(rows_, shares_a_cell);
  }

  Rows rows_;
  const MissingMarks& missing_;
  size_t width_ = 0;
  std::vector<size_t> typed_;
};

}  // namespace

void doubt_header(Rows rows, const Heading& heading, const Layout& layout) {
  size_t end = heading.data;
  while (end < rows.size() && end < heading.data + kTellingRows && may_be_header(rows, end, heading, layout)) ++end;
  if (end == heading.data) return;
  size_t top = heading.top;
  while (end < rows.size() && top + 1 < heading.data && count_to_last_filled(rows[top]) > rows[end].cells.size()) ++top;
  const bool below_titles = heading.below_titles || top > heading.top;
  const std::string skip = below_titles ? fmt::format("⟦skip_rows={}⟧ ", rows[top].line - 1) : "";
  const auto flags = [&](size_t until) {
    const size_t count = count_header_rows(rows, top, until);
    return count == 0 ? skip + "⟦header=false⟧" : fmt::format("{}⟦header_rows={}⟧", skip, count);
  };
  refuse(
      "Line {} of {} is unlike the rows below it: {}. If it belongs to the header, give {}; if it is data, give {}.{}",
      rows[heading.data].line, layout.file, shown(rows[heading.data]), flags(end), flags(heading.data), kAdviceToSkip);
}

void doubt_names(Rows rows, const Heading& heading, const Layout& layout) {
  if (heading.data != heading.top + 1) return;
  const SampleRow& row = rows[heading.top];
  bool doubtful = std::ranges::any_of(layout.repeated, [](const auto& entry) { return is_typed(entry.first); });
  for (size_t column = 0; column < heading.typed.size() && 2 * layout.numeric_names >= row.cells.size(); ++column) {
    const auto shares = [&](const SampleRow& other) {
      return other.cell(column) == row.cell(column) && other.cells != row.cells;
    };
    doubtful = doubtful || (!heading.typed[column] && !row.cell(column).empty() &&
                            std::ranges::any_of(rows.subspan(heading.data), shares));
  }
  if (!doubtful) return;
  refuse(
      "Line {} of {} could be a header or a row: {}. If it holds names, give ⟦header=true⟧; if it is data, give "
      "⟦header=false⟧.",
      row.line, layout.file, shown(row));
}

bool looks_like_data(Rows rows, size_t index, const Heading& heading, const Layout& layout) {
  const auto [far, alone] = scale_signs(rows, index);
  return !far && !alone && rows.size() > index + kTellingRows &&
         chance_as_data(rows, index, heading, layout, true) == 1;
}

void doubt_start(std::string_view text, size_t first_line, size_t top_line, const ReadOptions& options,
                 Layout& layout) {
  const Dialect dialect =
      options.delimiter.empty() ? Dialect{guess_delimiter(last_lines(text, kManyRows))} : layout.dialect;
  std::vector<SampleRow> rows = sample_rows(text, dialect, first_line, {1000, 2 * kManyRows});
  std::erase_if(rows, [&](const SampleRow& row) { return row.line < top_line || row.cells[0].starts_with('#'); });
  const LowerRows table(rows, layout.conventions.missing);
  const std::optional<size_t> names = table.names();
  const size_t start = names ? *names : table.first_run().value_or(0);
  if (start == 0) return;
  const Rows above = Rows(rows).first(start);
  const auto misfits = std::ranges::count_if(above, [&](const SampleRow& row) { return !table.fits(row); });
  // One bad row under a good header is no preamble, and nor is a header that some row bears out.
  const auto bears_out = [&](const SampleRow& row) {
    return row.cells.size() == rows[0].cells.size() && row.cells != rows[0].cells;
  };
  const bool misfit_on_top = !table.fits(rows[0]) && std::ranges::none_of(Rows(rows).subspan(start), bears_out);
  if (names || misfits > 1 || misfit_on_top) layout.likely_start = rows[start].line;
  if (rows[start].line < layout.data_line) return;

  // Under a header of words, a word in the only column of numbers is more likely a slip.
  const bool worded = !layout.header.empty() && layout.numeric_names == 0;
  const bool ample = table.typed_columns() > (worded ? 1 : 0) && rows.size() > start + kTellingRows;
  // A long preamble can make the whole file one column of text, which no row would then contradict.
  const bool hidden =
      layout.dialect.delimiter == Dialect::kSingleColumn && start >= kManyRows && !layout.fields[0].typed;
  if (options.skip_rows || !(names ? ample || (misfits > 0 && rows.size() > start + 2) : ample && hidden)) return;
  refuse("Line {} of {} looks like the start of a table: {}. {}; if it starts on line {}, give ⟦skip_rows={}⟧.",
         rows[start].line, layout.file, shown(rows[start]), advise_start(rows[start].line), top_line, top_line - 1);
}

std::string advise_start(size_t line) {
  return fmt::format("If the table starts on line {}, give ⟦skip_rows={}⟧", line, line - 1);
}

}  // namespace manyfit
