#include "ensemble/training/data/split.hpp"

#include <algorithm>
#include <array>
#include <numeric>

namespace manyfit {

RowList row_range(size_t first, size_t count) {
  RowList rows(count);
  std::iota(rows.begin(), rows.end(), static_cast<uint32_t>(first));
  return rows;
}

Rows view_of(const RowList& rows) { return {static_cast<uint32_t>(rows.size()), rows.data()}; }

RowList thinned(const RowList& rows, size_t most) {
  RowList some(std::min(most, rows.size()));
  for (size_t i = 0; i < some.size(); ++i) some[i] = rows[i * rows.size() / some.size()];
  return some;
}

RowList some_training_rows(const Split& split) {
  constexpr size_t kEnough = 2048;
  return thinned(split.train, kEnough);
}

RowList scoring_rows(const Split& split, size_t most) {
  return split.valid.empty() ? thinned(some_training_rows(split), most) : thinned(split.halved, most);
}

size_t scoring_rows_of_first_half(const Split& split, size_t most) {
  const RowList places = thinned(row_range(0, split.halved.size()), most);
  return std::ranges::lower_bound(places, split.first_half) - places.begin();
}

void halve(Split& split, const RowKeys& keys) {
  RowList rows = split.valid;
  const auto sort_by = [&](const RowList& key) {
    std::ranges::stable_sort(rows, {}, [&](uint32_t row) { return key[row]; });
  };
  if (!keys.time.empty()) {
    sort_by(keys.time);
    split.first_half = rows.size() / 2;
    split.halved = std::move(rows);
    return;
  }
  if (!keys.group.empty()) sort_by(keys.group);
  const bool by_group = !keys.group.empty() && !rows.empty() && keys.group[rows.front()] != keys.group[rows.back()];
  if (!by_group && !keys.label.empty()) sort_by(keys.label);

  std::array<RowList, 2> halves;
  for (size_t i = 0, half = 1; i < rows.size(); ++i) {
    const bool follows = by_group && i > 0 && keys.group[rows[i]] == keys.group[rows[i - 1]];
    if (!follows) half = halves[0].size() < halves[1].size() ? 0 : 1;
    halves[half].push_back(rows[i]);
  }
  split.first_half = halves[0].size();
  split.halved = std::move(halves[0]);
  split.halved.insert(split.halved.end(), halves[1].begin(), halves[1].end());
}

Split bootstrap(const Split& split, Random member) {
  const size_t count = split.train.size();
  Split drawn{RowList(count), split.valid, split.rescales, split.halved, split.first_half};
  std::vector<bool> in_bag(count);
  RandomBlock block{};
  for (size_t i = 0; i < count; ++i) {
    if (i % 2 == 0) block = member.draw(Purpose::bootstrap, i / 2);
    const size_t pick = (uint64_t{block.word[i % 2 * 2]} << 32 | block.word[i % 2 * 2 + 1]) % count;
    drawn.train[i] = split.train[pick];
    in_bag[pick] = true;
  }
  for (size_t i = 0; split.valid.empty() && i < count; ++i) {
    if (!in_bag[i]) drawn.valid.push_back(split.train[i]);
  }
  if (split.valid.empty()) halve(drawn, {});
  return drawn;
}

}  // namespace manyfit
