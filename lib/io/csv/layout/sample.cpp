#include "lib/io/csv/layout/sample.hpp"

#include <algorithm>
#include <set>

#include "lib/io/cells/dates.hpp"
#include "lib/io/cells/numbers.hpp"

namespace manyfit {

std::vector<SampleRow> sample_rows(std::string_view text, Dialect dialect, size_t first_line, SampleSize size) {
  constexpr size_t kEnoughCells = 20'000;
  std::vector<SampleRow> rows;
  Record record;
  size_t cells = 0;
  bool after_blank = false;
  for (RecordReader reader(text, dialect, first_line); reader.next(record) && record.open_quote_line == 0;) {
    if (!record.blank()) {
      rows.push_back({{record.cells.begin(), record.cells.end()},
                      record.line,
                      reader.line(),
                      after_blank,
                      record.text.starts_with('"'),
                      record.text.starts_with(' ')});
      cells += record.cells.size();
    }
    after_blank = record.blank();
    if (rows.size() == size.most_rows || (cells > kEnoughCells && rows.size() >= size.fewest_rows)) break;
  }
  return rows;
}

bool is_typed(std::string_view cell) { return looks_like_number(cell) || looks_like_date(cell); }

size_t count_filled(const SampleRow& row) {
  return row.cells.size() - static_cast<size_t>(std::ranges::count(row.cells, ""));
}

size_t count_distinct(const SampleRow& row) {
  std::set<std::string_view> distinct(row.cells.begin(), row.cells.end());
  distinct.erase("");
  return distinct.size();
}

}  // namespace manyfit
