#include "ensemble/tabular/features/bounds.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <utility>

#include "ensemble/tabular/features/arrangement.hpp"
#include "ensemble/tabular/features/matched.hpp"
#include "lib/core/fail.hpp"
#include "lib/io/cells/text.hpp"

namespace manyfit {
namespace {

/// A gap this many times as wide as the range of all the other cells. Heavy tails hardly ever have one.
constexpr double kAbsurdGap = 100;
/// One this wide is absurd even beside a rare flag.
constexpr double kCertainGap = 1e6;
/// Beyond so many ranges, a squared error overflows a float.
constexpr double kHopelessGap = 1e15;

/// Fewer cells do not show what a column is like.
constexpr size_t kLeastCells = 10;

using Sorted = std::span<const double>;

size_t occurrences(Sorted cells, double value) {
  const auto [first, last] = std::equal_range(cells.begin(), cells.end(), value);
  return static_cast<size_t>(last - first);
}

/// Without what might be absurd: a twentieth of the cells at each end, or else one value, however often it occurs.
Sorted core_of(Sorted all) {
  const auto doubtful = [&](double end) {
    const size_t repeats = occurrences(all, end);
    return repeats + std::min(kLeastCells, repeats) < all.size() ? std::max(repeats, all.size() / 20 + 1) : 0;
  };
  const size_t low = doubtful(all.front());
  const size_t high = doubtful(all.back());
  return low + high < all.size() ? all.subspan(low, all.size() - low - high) : all;
}

/// Cells that differ only by rounding give no measure. Around zero, rounding is known only by a modest value beside it.
bool is_absurd(double gap, Range cells) {
  constexpr double kModest = 98;
  const double range = cells.high - cells.low;
  const bool is_noise =
      differ_by_rounding(cells.low, cells.high) || (gap < kModest && differ_by_rounding(gap, gap + range));
  return gap > kAbsurdGap * range && !is_noise;
}

/// The core, and all that can be reached from it without crossing an absurd gap.
Sorted reachable_from_core(Sorted all) {
  const Sorted core = core_of(all);
  const double* first = core.data();
  const double* last = &core.back();
  while (first != all.data() || last != &all.back()) {
    const double below = first == all.data() ? INFINITY : *first - first[-1];
    const double above = last == &all.back() ? INFINITY : last[1] - *last;
    if (is_absurd(std::min(below, above), {*first, *last})) break;
    below < above ? --first : ++last;
  }
  return {first, last + 1};
}

/// In a column that is nearly all one value, the few others are the information, however far apart they lie.
bool outweighs_the_rest(Sorted ordinary, Sorted all) {
  const size_t varying = ordinary.size() - occurrences(ordinary, ordinary[ordinary.size() / 2]);
  return varying >= kLeastCells || all.back() - all.front() > kCertainGap * (ordinary.back() - ordinary.front());
}

/// A quick look at some stretches and at the column's ends. More cells can only narrow a gap.
bool may_have_absurd_cells(const FeatureColumn& column, const Cells& cells) {
  constexpr size_t kStretches = 8;
  constexpr size_t kRowsEach = 64;
  if (cells.rows() <= kStretches * kRowsEach) return true;
  std::vector<double> sample(kStretches * kRowsEach);
  for (size_t i = 0; i < kStretches; ++i)
    all_gather(cells).read(i * cells.rows() / kStretches, std::span(sample).subspan(i * kRowsEach, kRowsEach));
  std::erase_if(sample, [](double value) { return std::isnan(value); });
  sample.insert(sample.end(), {column.min, column.max});
  std::ranges::sort(sample);
  return sample.size() < kRowsEach || reachable_from_core(sample).size() < sample.size();
}

std::vector<double> finite_values(const Cells& cells, const RowMask& rows) {
  std::vector<double> all;
  all_gather(cells).for_each([&](size_t row, double value) {
    if (std::isfinite(value) && (rows.empty() || rows[row] != 0)) all.push_back(value);
  });
  return all;
}

/// The range of the other values, if some are absurd.
std::optional<Range> range_without_absurd(std::vector<double> all) {
  if (all.empty()) return std::nullopt;
  std::ranges::sort(all);
  Sorted ordinary = all;
  // One mark can hide behind a larger one.
  for (Sorted inner = reachable_from_core(all); inner.size() < ordinary.size() && outweighs_the_rest(inner, ordinary);
       inner = reachable_from_core(inner)) {
    ordinary = inner;
  }
  return ordinary.size() < all.size() ? std::optional(Range{ordinary.front(), ordinary.back()}) : std::nullopt;
}

/// Numbers that have been through float32 differ by more, but so do large ids and times. Those are whole, or many.
bool is_constant(const FeatureColumn& column, const Cells& cells) {
  constexpr size_t kMostValues = 4;
  if (differ_by_rounding(column.min, column.max)) return true;
  const bool whole = column.min == std::floor(column.min) && column.max == std::floor(column.max);
  if (whole || column.max - column.min > 2 * FLT_EPSILON * std::abs(column.max)) return false;
  return distinct_values(cells, kMostValues).size() <= kMostValues;
}

struct Finding {
  std::string cell;  ///< where the farthest is, and what it holds
  std::string way_out;
  double ranges_away = 0;
};

Finding describe(const FeatureColumn& column, const Cells& cells, const RowMask& rows, Range ordinary,
                 const Origins& origins) {
  size_t count = 0;
  size_t worst_row = 0;
  double worst = ordinary.low;
  const auto distance = [&](double value) { return std::max(ordinary.low - value, value - ordinary.high); };
  all_gather(cells).for_each([&](size_t row, double value) {
    if (!(distance(value) > 0) || (!rows.empty() && rows[row] == 0)) return;
    ++count;
    if (distance(value) > distance(worst)) std::tie(worst_row, worst) = std::pair(row, value);
  });
  const std::string place = capitalised(origins.locate(worst_row));
  const std::string more = count > 1 ? fmt::format(", one of {} that lie far off", count) : "";
  const double away = distance(worst) / (ordinary.high - ordinary.low);
  if (column.type == ColumnType::date) {
    return {fmt::format("{} has an absurd date in column {}{}.", place, excerpt(column.name), more),
            "Correct the cell, or give ⟦missing⟧ and its text if it marks a missing value.", away};
  }
  return {fmt::format("{} has {} in column {}{}. The other cells are from {:g} to {:g}.", place, worst,
                      excerpt(column.name), more, ordinary.low, ordinary.high),
          fmt::format("Correct the cell, or give ⟦missing={}⟧ if it marks a missing value.", worst), away};
}

void warn_of_lone_weight(const FeatureColumn& column, const Cells& cells, const Origins& origins,
                         const Notify& notify) {
  constexpr double kMostOfAll = 0.9;
  const auto rows = static_cast<double>(cells.rows());
  if (cells.rows() <= kLeastCells || !(column.max > kMostOfAll * column.mean * rows)) return;
  tell(notify,
       "{} has {} in column {}, which is nearly all of the weight, so the other rows count for nothing. "
       "Correct the cell if that is not meant.",
       capitalised(origins.locate(all_gather(cells).find([&](double value) { return value == column.max; }))),
       column.max, excerpt(column.name));
}

/// A pixel may be blank in all rows but one, so only its channel shows what is absurd. One warning serves for all.
void bound_channels(Features& features, std::span<const Cells> cells, const Origins& origins, const Notify& notify) {
  constexpr size_t kSample = 1 << 14;
  bool has_told = false;
  for (const std::vector<size_t>& channel : columns_by_channel(features, features.arrangement->channels)) {
    std::vector<double> values = sample_of(channel, cells, {}, kSample);
    for (const size_t i : channel) {
      const FeatureColumn& column = features.columns[i];
      if (column.missing < cells[i].rows()) values.insert(values.end(), {column.min, column.max});
    }
    const std::optional<Range> ordinary = range_without_absurd(std::move(values));
    if (!ordinary) continue;
    for (const size_t i : channel) {
      FeatureColumn& column = features.columns[i];
      column.ordinary = ordinary;
      const bool is_absurd =
          column.missing < cells[i].rows() && !(ordinary->holds(column.min) && ordinary->holds(column.max));
      if (!is_absurd || std::exchange(has_told, true)) continue;
      const Finding finding = describe(column, cells[i], {}, *ordinary, origins);
      tell(notify, "{} It and its like are pulled in, so that the channel keeps its scale. {}", finding.cell,
           finding.way_out);
    }
  }
}

}  // namespace

std::set<double> distinct_values(const Cells& cells, size_t most) {
  std::set<double> values;
  all_gather(cells).for_each([&](size_t /*row*/, double value) {
    if (values.size() <= most && !std::isnan(value)) values.insert(value);
  });
  return values;
}

bool differ_by_rounding(double a, double b) {
  constexpr double kRoundings = 16;
  return std::abs(a - b) <= kRoundings * DBL_EPSILON * std::abs(a);
}

void bound_columns(Features& features, const Table& table, const Notify& notify) {
  constexpr size_t kMostNamed = 3;
  const TableData& data = data_of(table);
  const std::vector<Cells> cells = match_cells(features, data, Encode::inputs_and_targets);
  if (const auto weight = features.weight_column(); weight && notify)
    warn_of_lone_weight(features.columns[*weight], cells[*weight], data.origins, notify);
  if (features.scale == Scale::none) return;
  if (features.arrangement && features.arrangement->tokens == 0) bound_channels(features, cells, data.origins, notify);
  const RowMask of_targets = rows_to_fit(features, cells, {});
  const RowMask all_rows;  // an input overflows whatever its row's weight
  size_t found = 0;
  for (size_t i = 0; i < cells.size(); ++i) {
    FeatureColumn& column = features.columns[i];
    const bool is_target = column.role == Role::target;
    if ((column.role != Role::feature && !is_target) || column.type == ColumnType::category) continue;
    if (features.is_arranged(column) || column.logarithmic) continue;  // a logarithm pulls any tail in
    if (is_constant(column, cells[i])) {
      if (!is_target) column.ordinary = Range{column.min, column.min};
      continue;
    }
    const RowMask& rows = is_target ? of_targets : all_rows;
    const auto ordinary =
        may_have_absurd_cells(column, cells[i]) ? range_without_absurd(finite_values(cells[i], rows)) : std::nullopt;
    if (!ordinary) continue;

    const Finding finding = describe(column, cells[i], rows, *ordinary, data.origins);
    if (is_target && finding.ranges_away > kHopelessGap)
      refuse("{} No loss can be computed for such a target. {}", finding.cell, finding.way_out);
    const bool is_followed = is_target && !is_robust(features.objective.loss);
    if (!is_followed) column.ordinary = ordinary;
    if (!notify || ++found > kMostNamed) continue;
    tell(notify, "{} {} {}", finding.cell,
         is_followed ? "The loss follows such a target, which ⟦loss=mae⟧ would not."
         : is_target ? "It does not set the target's scale."
                     : "It is pulled in, so that those keep their scale.",
         finding.way_out);
  }
  if (found > kMostNamed) tell(notify, "Cells as far off are in {}.", counted(found - kMostNamed, "more column"));
}

}  // namespace manyfit
