#include "ensemble/tabular/features/arrangement.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include <fmt/ranges.h>

#include "lib/core/fail.hpp"
#include "lib/core/vectors.hpp"
#include "lib/io/cells/text.hpp"
#include "lib/io/table/convert.hpp"

namespace manyfit {
namespace {

using graph::Shape;

std::string spelled(const Shape& shape) { return fmt::format("{}", fmt::join(shape, ",")); }

/// In double, since the sizes are the user's.
double values_in(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies<double>());
}

/// How many pieces a row is in, after each of these axes has cut it.
std::set<double> cuts_of(const Shape& shape) {
  std::set<double> pieces{1};
  for (const int64_t size : shape) pieces.insert(*pieces.rbegin() * static_cast<double>(size));
  return pieces;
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
void make_numbers(Column& column, const TableData& table) {
  constexpr std::string_view kWayOut = "Leave the column out with ⟦ignore⟧";
  column.identifier = false;
  if (column.type == ColumnType::date)
    refuse("The column {} holds dates, and the network's input takes only numbers. {}.", excerpt(column.name), kWayOut);
  if (!column.labels) return;
  const Reading numbers = read_numbers(*column.labels, "", conventions_of({.missing = table.missing_marks}, nullptr));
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

/// Such arrays train without complaint, and badly. A shape that the user gave is meant.
void notice_misplaced_channels(const Shape& shape, const Notify& notify) {
  constexpr int64_t kMostColours = 4;
  constexpr int64_t kLeastSide = 8;
  if (shape.size() == 3 && shape[2] <= kMostColours && shape[0] > kMostColours) {
    tell(notify,
         "The rows have the shape {0}, like images with their channels last, but conv and pooling take the channels "
         "first: here {1} of them. {2}",
         spelled(shape), shape[0],
         shape[2] == 1 ? fmt::format("For grey images, give ⟦input_shape=1,{},{}⟧.", shape[0], shape[1])
                       : "For such images, use numpy.moveaxis(x, -1, 1) in place of x.");
  } else if (shape.size() == 2 && shape[0] >= kLeastSide && 2 * shape[0] >= shape[1]) {
    tell(notify,
         "The rows have the shape {0},{1}, which conv and pooling take as {0} channels of {1} steps. For grey images, "
         "give ⟦input_shape=1,{0},{1}⟧. For series of {0} steps, use numpy.swapaxes(x, 1, 2) in place of x. "
         "⟦input_shape={0},{1}⟧ says that it is meant.",
         shape[0], shape[1]);
  }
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
  for (const size_t i : feature_columns(features)) make_numbers(columns[i], table);
  require_axes(table, wanted.shape);
  if (!is_given && wanted.channels == Channels::first) notice_misplaced_channels(wanted.shape, notify);
  features.arrangement = std::move(wanted);
}

void require_axes(const TableData& table, const Shape& shape) {
  for (const Shape* own : {&table.row_shape, &table.unlike_row_shape}) {
    if (own->empty() || values_in(*own) != values_in(shape)) continue;
    const std::set<double> given = cuts_of(*own);
    const std::set<double> wanted = cuts_of(shape);
    if (std::ranges::includes(given, wanted) || std::ranges::includes(wanted, given)) continue;
    refuse(
        "An array's rows have the shape {}, and the network takes {}, which would scramble them. Put the axes in that "
        "order first, as numpy.moveaxis does.",
        spelled(*own), spelled(shape));
  }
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
