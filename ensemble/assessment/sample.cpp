#include "ensemble/assessment/sample.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "lib/core/vectors.hpp"

namespace manyfit {
namespace {

/// In proportion to the roots of the sizes, as far as a stratum has so many rows.
std::vector<size_t> quotas_of(const std::vector<size_t>& sizes, size_t count) {
  std::vector<size_t> smallest_first = indices(sizes.size());
  std::ranges::stable_sort(smallest_first, {}, [&](size_t stratum) { return sizes[stratum]; });
  double roots = 0;
  for (const size_t size : sizes) roots += std::sqrt(size);
  std::vector<size_t> quotas(sizes.size());
  for (const size_t stratum : smallest_first) {
    if (sizes[stratum] == 0) continue;
    const double root = std::sqrt(sizes[stratum]);
    const auto part = static_cast<size_t>(std::lround(static_cast<double>(count) * root / roots));
    quotas[stratum] = std::clamp<size_t>(part, 1, sizes[stratum]);
    count -= std::min(count, quotas[stratum]);
    roots -= root;
  }
  return quotas;
}

}  // namespace

RowSample stratified_sample(const Features& features, const Dataset& data, const RowList& rows, size_t count,
                            Random random) {
  if (count >= rows.size()) return {rows, std::vector<double>(rows.size(), 1)};
  const auto stratum_of = [&](size_t row) -> size_t {
    const float target = data.y[row * data.y_columns];
    if (features.task == Task::classification) return static_cast<size_t>(target);
    return has_log_link(features.objective.loss) && target > 0 ? 1 : 0;
  };
  std::vector<size_t> sizes(std::max<size_t>(features.classes().size(), 2));
  for (const uint32_t row : rows) ++sizes[stratum_of(row)];
  const std::vector<size_t> quotas = quotas_of(sizes, count);
  const size_t total = std::reduce(quotas.begin(), quotas.end());

  RowSample sample;
  const Permutation order(rows.size(), random.draw(Purpose::holdout, 0));
  std::vector<size_t> left = quotas;
  for (uint32_t place = 0; sample.rows.size() < total; ++place) {
    const uint32_t row = rows[order(place)];
    if (left[stratum_of(row)] == 0) continue;
    --left[stratum_of(row)];
    sample.rows.push_back(row);
  }
  std::ranges::sort(sample.rows);
  const double part = static_cast<double>(total) / static_cast<double>(rows.size());
  sample.weights = collect<double>(sample.rows, [&](uint32_t row) {
    return part * static_cast<double>(sizes[stratum_of(row)]) / static_cast<double>(quotas[stratum_of(row)]);
  });
  return sample;
}

}  // namespace manyfit
