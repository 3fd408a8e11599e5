// Fits the shift, the scale and the fill value of each column of numbers or dates.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "ensemble/tabular/features/bounds.hpp"
#include "ensemble/tabular/features/matched.hpp"
#include "ensemble/tabular/features/ranges.hpp"
#include "lib/core/parallel.hpp"
#include "lib/math/statistics.hpp"

namespace manyfit {
namespace {

/// A column that is mostly one value has no spread between its quartiles, and keeps its standard deviation.
void make_robust(FeatureColumn& column, const Cells& cells, const RowMask& mask, Rules rules) {
  std::vector<double> values;
  all_gather(cells).for_each([&](size_t row, double value) {
    if (mask[row] != 0 && !std::isnan(value)) values.push_back(value);
  });
  column.fill = column.scaling.shift = quantile(values, 0.5);
  const Range middle{quantile(values, 0.25), quantile(values, 0.75)};
  if (rules == Rules::current && differ_by_rounding(middle.low, middle.high)) return;
  const Range all = column.ordinary.value_or(Range{column.min, column.max});
  // So that outliers fit a float.
  if (middle.high - middle.low > 1e-30 * (all.high - all.low)) column.scaling.scale = middle.high - middle.low;
}

/// So that floats return from it as they were, zeros and whole numbers above all. A power of two changes no digit, and
/// nor does subtracting a number that is within a factor of two (Sterbenz's lemma).
void make_exact(FeatureColumn& column) {
  const auto [mean, spread] = column.scaling;
  const double shift = static_cast<float>(mean);
  const auto is_near = [&](double value) { return value / shift >= 0.5 && value / shift <= 2; };
  const bool shifts = is_near(column.min) && is_near(column.max);
  column.scaling = {shifts ? shift : 0, std::ldexp(1, std::ilogb(spread))};
  column.spread = spread / column.scaling.scale;
}

/// So that the exposure is 1 on average, and an output of zero means the target's mean.
void centre_offset(FeatureColumn& column, const Cells& cells, const RowMask& mask) {
  const double largest = column.as_offset(column.max);
  double sum = 0;
  double count = 0;
  all_gather(cells).for_each([&](size_t row, double value) {
    sum += mask[row] != 0 ? std::exp(column.as_offset(value) - largest) : 0;
    count += mask[row];
  });
  column.scaling = {sum > 0 ? largest + std::log(sum / count) : largest, 1};
}

}  // namespace

void Features::fit_warps(const Table& table, std::span<const uint32_t> usable_rows) {
  constexpr size_t kEnoughRows = 1 << 14;
  constexpr size_t kMostInputs = 200;  // among more, one column's exact values matter little
  if (scale != Scale::ranked || arrangement || inputs() > kMostInputs) return;
  const std::vector<Cells> cells = match_cells(*this, data_of(table), Encode::inputs_and_targets);
  const RowMask mask = rows_to_fit(*this, cells, usable_rows);
  const double chance = kEnoughRows / static_cast<double>(std::ranges::count(mask, 1));
  parallel_for(columns.size(), [&](size_t i, int /*worker*/) {
    FeatureColumn& column = columns[i];
    if (column.role != Role::feature || column.type != ColumnType::number) return;
    const Range allowed = allowed_range(column);
    std::vector<double> values;
    all_gather(cells[i]).for_each([&](size_t row, double value) {
      // Multiples of the golden ratio keep step with no period that the rows may have.
      const double place = static_cast<double>(row) * std::numbers::phi;
      if (mask[row] != 0 && !std::isnan(value) && place - std::floor(place) < chance)
        values.push_back(std::clamp(value, allowed.low, allowed.high));
    });
    column.warp = Warp::fit(std::move(values));
  });
}

bool Features::has_warps() const {
  return std::ranges::any_of(columns, [](const FeatureColumn& column) { return !column.warp.empty(); });
}

void Features::fit_scaling(const Table& table, std::span<const uint32_t> usable_rows, Rules rules) {
  std::vector<Cells> cells = match_cells(*this, data_of(table), Encode::inputs_and_targets);
  const RowMask mask = rows_to_fit(*this, cells, usable_rows);
  // A loss that shrugs off outliers is of little use if they set the scale.
  const bool robust_loss = is_robust(objective.loss);
  std::vector<size_t> scaled;
  std::vector<const Cells*> scaled_cells;
  for (size_t i = 0; i < columns.size(); ++i) {
    const Role role = columns[i].role;
    if (role == Role::ignored || role == Role::weight || columns[i].type == ColumnType::category) continue;
    if (is_arranged(columns[i])) continue;
    if (const Range allowed = allowed_range(columns[i]); columns[i].ordinary)
      cells[i] = cells[i].transformed([&](double value) { return std::clamp(value, allowed.low, allowed.high); });
    // Only a row without weight, which is not fitted, can have a value that has no logarithm.
    if (columns[i].logarithmic)
      cells[i] = cells[i].transformed([](double value) { return value > 0 ? std::log(value) : kMissing; });
    if (const Warp& warp = columns[i].warp; !warp.empty())
      cells[i] = cells[i].transformed([&](double value) { return warp.apply(value); });
    scaled.push_back(i);
    scaled_cells.push_back(&cells[i]);
  }

  const std::vector<Moments> moments = moments_of(scaled_cells, mask);
  parallel_for(scaled.size(), [&](size_t i, int /*worker*/) {
    FeatureColumn& column = columns[scaled[i]];
    const Moments& found = moments[i];
    // Seconds since 1970 are never of use as they are.
    const bool is_target = column.role == Role::target;
    const bool as_it_is = (scale == Scale::none && column.type == ColumnType::number) ||
                          (is_target && target_scaling == TargetScaling::none);
    const bool is_flat = rules == Rules::current && differ_by_rounding(found.min, found.max);
    const double spread = is_flat ? 0 : found.deviation();
    column.fill = found.count > 0 ? found.mean : column.ordinary ? column.ordinary->low : column.learned(column.mean);
    column.scaling = as_it_is ? Scaling{} : Scaling{column.fill, spread > 0 ? spread : 1};
    if (as_it_is) return;
    if (column.shifts_outputs()) {
      centre_offset(column, *scaled_cells[i], mask);
    } else if (is_target && target_scaling == TargetScaling::exact) {
      make_exact(column);
    } else if (is_target && has_log_link(objective.loss)) {
      column.scaling = {0, column.fill > 0 ? column.fill : 1};
    } else if (found.count > 0 &&
               (scale == Scale::robust || (clips(scale) && (column.role == Role::feature || robust_loss)))) {
      make_robust(column, *scaled_cells[i], mask, rules);
      column.fill = column.warp.invert(column.fill);
    }
  });
}

void Features::fit_weight_unit(const Table& table) {
  constexpr double kFarthestFromOne = 1e20;
  const std::optional<size_t> weight = weight_column();
  if (!weight) return;
  double largest = 0;
  all_gather(match_cells(*this, data_of(table), Encode::inputs_and_targets)[*weight])
      .for_each(
          [&](size_t /*row*/, double value) { largest = std::isfinite(value) ? std::max(largest, value) : largest; });
  // Ordinary weights stay as they are, and a power of two changes no digit of the others.
  const bool fits = largest == 0 || (largest > 1 / kFarthestFromOne && largest < kFarthestFromOne);
  columns[*weight].scaling.scale = fits ? 1 : std::ldexp(1, std::ilogb(largest));
}

}  // namespace manyfit
