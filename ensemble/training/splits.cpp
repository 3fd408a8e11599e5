#include "ensemble/training/splits.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "lib/core/fail.hpp"

namespace manyfit {

RowList row_range(size_t first, size_t count) {
  RowList rows(count);
  std::iota(rows.begin(), rows.end(), static_cast<uint32_t>(first));
  return rows;
}

Rows view_of(const RowList& rows) { return {static_cast<uint32_t>(rows.size()), rows.data()}; }

RowList hold_out(RowList& rows, double fraction, uint64_t seed, uint32_t draw, std::string_view flag) {
  if (fraction == 0) return {};
  const auto count = static_cast<uint32_t>(rows.size());
  if (count < 2) refuse("{0} needs at least 2 rows to divide, and there is {1}. Use {0} 0.", flag, count);
  const auto wanted = std::clamp<uint32_t>(std::llround(fraction * count), 1, count - 1);
  const Permutation order(count, Random{seed}.draw(Purpose::holdout, draw));
  RowList kept;
  RowList held;
  for (uint32_t i = 0; i < count; ++i) (order(i) < wanted ? held : kept).push_back(rows[i]);
  rows = std::move(kept);
  return held;
}

}  // namespace manyfit
