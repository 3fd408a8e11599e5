#include "ensemble/tabular/features/arrangement.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include <fmt/ranges.h>

#include "lib/core/fail.hpp"
#include "lib/core/vectors.hpp"
#include "lib/io/cells/text.hpp"
#include "lib/io/table/convert.hpp"
#include "lib/io/table/match.hpp"

namespace manyfit {
namespace {

using graph::Shape;

std::string spelled(const Shape& shape) { return fmt::format("{}", fmt::join(shape, ",")); }

/// In double, since the sizes are the user's.
double values_in(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies<double>());
}

std::vector<size_t> feature_columns(const Features& features) {
  return indices_where(features.columns.size(), [&](size_t i) { return features.columns[i].role == Role::feature; });
}

bool is_empty(const Column& column) {
  return all_gather(column.cells).find([](double value) { return !std::isnan(value); }) == column.cells.rows();
}

/// Identifiers, free text and empty columns go, unless the shape needs just as many columns as there are.
void leave_out_strangers(Features& features, std::span<const Column> columns, const Shape& shape,
                         const Notify& notify) {
  const std::vector<size_t> all = feature_columns(features);
  if (!shape.empty() && values_in(shape) == static_cast<double>(all.size())) return;
  std::vector<std::string> names;
  for (const size_t i : all) {
    if (!columns[i].identifier && columns[i].type != ColumnType::text && !is_empty(columns[i])) continue;
    features.columns[i].role = Role::ignored;
    names.push_back(columns[i].name);
  }
  if (!names.empty()) tell(notify, "Left out as identifiers, free text or empty: {}.", list_excerpts(names));
}

/// Numbers such as 007 were read as codes.
void make_numbers(Column& column, const TableData& table, int64_t tokens) {
  constexpr std::string_view kWayOut = "Leave the column out with ⟦ignore⟧";
  column.identifier = false;
  if (column.type == ColumnType::date)
    refuse("The column {} holds dates, and the network's input takes only numbers. {}.", excerpt(column.name), kWayOut);
  if (!column.labels) return;
  const Reading numbers = read_numbers(*column.labels, "", conventions_of({.missing = table.missing_marks}, nullptr));
  if (!numbers.strays.empty() && tokens > 0) {
    refuse(
        "{}, and the network's embed takes ids. Map each letter or word to a whole number from 0 to {}. {} if it has "
        "no tokens.",
        point_at(column, numbers.strays[0], table.origins), tokens - 1, kWayOut);
  }
  if (!numbers.strays.empty()) {
    refuse("{}, and the network's input takes only numbers. {}, or correct the cell.",
           point_at(column, numbers.strays[0], table.origins), kWayOut);
  }
  apply_reading(column, ColumnType::number, numbers, table.origins);
}

void require_count(const Features& features, const Shape& shape, bool is_given) {
  const auto names =
      collect<std::string>(feature_columns(features), [&](size_t i) { return features.columns[i].name; });
  if (names.empty()) refuse("No column is left to learn from.");
  const double wanted = values_in(shape);
  if (wanted == static_cast<double>(names.size())) return;
  refuse(
      "{} takes {:.0f} numbers from each row, and there are {}, from {} to {}. {}",
      is_given ? fmt::format("⟦input_shape={}⟧", spelled(shape)) : fmt::format("The array's shape {}", spelled(shape)),
      wanted, counted(names.size(), "column"), excerpt(names.front()), excerpt(names.back()),
      wanted < static_cast<double>(names.size()) ? "Leave the others out with ⟦ignore⟧, or change ⟦input_shape⟧."
                                                 : "Give an ⟦input_shape⟧ whose sizes multiply to that.");
}

}  // namespace

bool takes_arrays(const Arrangement& wanted, const TableData& table) {
  return !wanted.shape.empty() || !table.row_shape.empty() || wanted.channels != Channels::last || wanted.tokens > 0;
}

void arrange(Features& features, std::span<Column> columns, const TableData& table, Arrangement wanted,
             const Notify& notify) {
  const bool is_given = !wanted.shape.empty();
  if (!is_given) wanted.shape = table.row_shape;
  leave_out_strangers(features, columns, wanted.shape, notify);
  if (wanted.shape.empty()) wanted.shape = {std::ssize(feature_columns(features))};
  require_count(features, wanted.shape, is_given);
  for (const size_t i : feature_columns(features)) make_numbers(columns[i], table, wanted.tokens);
  require_axes(table, wanted.shape);
  features.arrangement = std::move(wanted);
}

void require_axes(const TableData& table, const Shape& shape) {
  refuse_scrambling(table.row_shape, shape, "The array");
  refuse_scrambling(table.unlike_row_shape, shape, "A file after the first");
}

std::vector<std::vector<size_t>> columns_by_channel(const Features& features, Channels channels) {
  const std::vector<size_t> all = feature_columns(features);
  const size_t count = count_channels(features.row_shape(), channels);
  std::vector<std::vector<size_t>> by_channel(count);
  for (size_t i = 0; i < all.size(); ++i)
    by_channel[channels == Channels::last ? i % count : i / (all.size() / count)].push_back(all[i]);
  return by_channel;
}

std::vector<double> sample_of(std::span<const size_t> channel, std::span<const Cells> cells, const RowMask& rows,
                              size_t most) {
  const size_t spacing = channel.size() * cells[channel[0]].rows() / most + 1;
  std::vector<double> sample;
  for (size_t shift = 0; const size_t column : channel) {
    size_t until_next = ++shift % spacing;  // so that the columns take different rows
    all_gather(cells[column]).for_each([&](size_t row, double value) {
      if (!std::isfinite(value) || (!rows.empty() && rows[row] == 0) || until_next-- > 0) return;
      sample.push_back(value);
      until_next = spacing - 1;
    });
  }
  return sample;
}

}  // namespace manyfit
