#include "lib/io/csv/layout/totals.hpp"

#include <array>
#include <cmath>

#include <fmt/format.h>

#include "lib/io/cells/numbers.hpp"
#include "lib/io/csv/layout/footer.hpp"

namespace manyfit {
namespace {

constexpr size_t kClosingRows = 3;
constexpr size_t kFewestRowsAbove = 3;
/// With this many rows above, even one number that equals their sum is no accident.
constexpr size_t kManyRowsAbove = 10;
/// Each column costs a pass over its cells, which an ordinary table should not pay often.
constexpr size_t kMostMisses = 4;

double cell_at(const Column& column, size_t row) {
  double value = 0;
  column.cells.read(row, {&value, 1});
  return value;
}

double number_in(std::string_view label, char decimal) {
  const std::optional<Quantity> quantity = parse_quantity(label, decimal);
  return quantity ? quantity->value : kMissing;
}

struct Sums {
  double sum = 0;
  double largest = 0;
  size_t count = 0;

  void add(double value) {
    if (std::isnan(value)) return;
    sum += value;
    largest = std::max(largest, std::abs(value));
    ++count;
  }
};

/// How a closing row compares with the rows above it.
struct Verdict {
  bool average = false;  ///< Whether its label says so.
  size_t hits = 0;
  size_t misses = 0;

  /// The tolerances allow for cells that were rounded when they were saved.
  void weigh(double value, const Sums& above) {
    if (std::isnan(value) || above.count < kFewestRowsAbove) return;
    const double mean = above.sum / static_cast<double>(above.count);
    const bool is_mean = average && std::abs(value - mean) <= 1e-2 * std::abs(mean);
    const bool is_sum = std::abs(value - above.sum) <= 1e-3 * std::abs(above.sum);
    // A sum that any row could hold proves nothing.
    if (is_mean || (is_sum && std::abs(value) > 2 * above.largest)) ++hits;
    if (!is_mean && !is_sum) ++misses;
  }
};

/// A label that the table has used before is one of its categories.
bool is_labelled_average(const TableData& table, size_t row) {
  return std::ranges::any_of(table.columns, [&](const Column& column) {
    const double code = cell_at(column, row);
    return column.labels && !std::isnan(code) && is_average_label((*column.labels)[static_cast<size_t>(code)]) &&
           column.cells.find([&](double other) { return other == code; }) == row;
  });
}

/// The column's numbers, or no cells if the closing rows have none.
Cells numbers_of(const Column& column, size_t closing, char decimal) {
  bool any = false;
  for (size_t row = closing; row < column.cells.rows(); ++row) {
    const double cell = cell_at(column, row);
    any = any || (!std::isnan(cell) &&
                  (!column.labels || !std::isnan(number_in((*column.labels)[static_cast<size_t>(cell)], decimal))));
  }
  if (!any || !column.labels) return any ? column.cells : Cells();
  std::vector<double> values(column.labels->size());
  for (size_t code = 0; code < values.size(); ++code) values[code] = number_in((*column.labels)[code], decimal);
  return column.cells.looked_up(values);
}

std::vector<Verdict> weigh_rows(const TableData& table, size_t first, size_t closing, char decimal) {
  std::vector<Verdict> verdicts;
  for (size_t row = closing; row < table.rows(); ++row) verdicts.push_back({is_labelled_average(table, row)});
  const auto hopeless = [](const Verdict& verdict) { return verdict.misses >= verdict.hits + kMostMisses; };
  for (const Column& column : table.columns) {
    if (std::ranges::all_of(verdicts, hopeless)) break;
    const Cells numbers = numbers_of(column, closing, decimal);
    Sums above;
    std::array<double, Cells::kTileRows> tile{};
    for (size_t row = first; row < numbers.rows(); row += tile.size()) {
      const size_t count = std::min(tile.size(), numbers.rows() - row);
      numbers.read(row, {tile.data(), count});
      for (size_t i = 0; i < count; ++i) {
        if (row + i >= closing) verdicts[row + i - closing].weigh(tile[i], above);
        above.add(tile[i]);
      }
    }
  }
  return verdicts;
}

}  // namespace

void drop_totals(TableData& table, size_t first, char decimal) {
  if (table.rows() <= first + kFewestRowsAbove) return;
  const size_t closing = std::max(first + kFewestRowsAbove, table.rows() - kClosingRows);
  const std::vector<Verdict> verdicts = weigh_rows(table, first, closing, decimal);
  for (size_t row = table.rows(); row-- > closing;) {
    const Verdict& verdict = verdicts[row - closing];
    const bool telling = verdict.hits > (row - first < kManyRowsAbove ? 1U : 0U);
    const bool sure = verdict.hits > 1 ? verdict.hits >= verdict.misses : verdict.misses == 0;
    if (!telling) continue;
    const std::string where = table.origins.locate(row);
    if (sure && row + 1 == table.rows()) {
      table.note({"", fmt::format("skipped {}, which sums up the rows above it", where), ""});
      for (Column& column : table.columns) column.cells.drop_last();
    } else {
      table.note({"", fmt::format("{} is read as data, but looks like a total: if it is one, remove it", where), ""});
    }
  }
}

}  // namespace manyfit
