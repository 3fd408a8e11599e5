#include "ensemble/tabular/folds.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <tuple>

#include "lib/core/fail.hpp"
#include "lib/core/vectors.hpp"

namespace manyfit {
namespace {

uint32_t key_count(const RowList& keys) { return keys.empty() ? 1 : std::ranges::max(keys) + 1; }

RowList shuffled(size_t count, RandomBlock chance) {
  return collect<uint32_t>(row_range(0, count), Permutation(count, chance));
}

/// Deals the rows out like cards, one class after another.
void deal_rows(const RowList& rows, uint32_t folds, const RowKeys& keys, RandomBlock chance, RowList& fold_of) {
  if (rows.size() < folds) refuse("{} rows cannot make {} folds. Use fewer ⟦folds⟧.", rows.size(), folds);
  RowList order = shuffled(rows.size(), chance);
  if (!keys.label.empty()) std::ranges::stable_sort(order, {}, [&](uint32_t i) { return keys.label[rows[i]]; });
  for (size_t i = 0; i < order.size(); ++i) fold_of[rows[order[i]]] = i % folds;
}

/// Gives each group, the large ones first, to the fold that has least of its classes.
void deal_groups(const RowList& rows, uint32_t folds, const RowKeys& keys, RandomBlock chance, RowList& fold_of) {
  const auto label = [&](uint32_t row) { return keys.label.empty() ? 0 : keys.label[row]; };
  const RowList place = shuffled(key_count(keys.group), chance);
  std::vector<RowList> groups(place.size());
  std::vector<double> class_rows(key_count(keys.label));
  for (const uint32_t row : rows) {
    groups[place[keys.group[row]]].push_back(row);
    ++class_rows[label(row)];
  }
  std::erase(groups, RowList());
  if (groups.size() < folds) refuse("{} groups cannot make {} folds. Use fewer ⟦folds⟧.", groups.size(), folds);
  // Only roughly by size, so that each repeat deals differently.
  std::ranges::stable_sort(groups, std::greater(), [](const RowList& group) { return std::bit_width(group.size()); });

  std::vector<std::vector<double>> class_shares(folds, std::vector<double>(class_rows.size()));
  std::vector<size_t> fold_rows(folds);
  for (const RowList& group : groups) {
    const auto crowding = [&](uint32_t fold) {
      double overlap = 0;
      for (const uint32_t row : group) overlap += class_shares[fold][label(row)];
      return std::pair(overlap, fold_rows[fold]);
    };
    const uint32_t fold = std::ranges::min(row_range(0, folds), {}, crowding);
    fold_rows[fold] += group.size();
    for (const uint32_t row : group) {
      fold_of[row] = fold;
      class_shares[fold][label(row)] += 1 / class_rows[label(row)];
    }
  }
}

std::vector<Split> folds_in_time(const RowList& rows, uint32_t folds, const RowList& time) {
  RowList moments = collect<uint32_t>(rows, [&](uint32_t row) { return time[row]; });
  std::ranges::sort(moments);
  const auto start_of = [&](size_t stretch) {
    return stretch > folds ? moments.back() + 1 : moments[stretch * moments.size() / (folds + 1)];
  };
  std::vector<Split> splits;
  for (uint32_t fold = 0; fold < folds; ++fold) {
    Split& split = splits.emplace_back();
    for (const uint32_t row : rows) {
      if (time[row] < start_of(fold + 2)) (time[row] < start_of(fold + 1) ? split.train : split.valid).push_back(row);
    }
    if (split.train.empty() || split.valid.empty()) {
      refuse("The rows cannot be cut in {} stretches of time, as {} folds need. Use fewer ⟦folds⟧.", folds + 1, folds);
    }
  }
  return splits;
}

}  // namespace

RowList hold_out(RowList& rows, double fraction, const RowKeys& keys, RandomBlock chance, std::string_view option) {
  if (fraction == 0) return {};
  // Rows queue to be held out, and those that belong together have the same turn.
  const bool singly = keys.group.empty() && keys.time.empty();
  const Permutation order(singly ? rows.size() : key_count(keys.group), chance);
  const auto turn = [&](size_t i) {
    return singly ? order(i) : keys.time.empty() ? order(keys.group[rows[i]]) : ~keys.time[rows[i]];
  };
  const auto wanted = std::max<ptrdiff_t>(1, std::llround(fraction * static_cast<double>(rows.size())));
  uint32_t last_wanted = wanted - 1;
  uint32_t first_turn = 0;
  uint32_t last_turn = rows.size() - 1;
  if (!singly) {
    RowList turns = collect<uint32_t>(row_range(0, rows.size()), turn);
    std::ranges::sort(turns);
    std::tie(first_turn, last_wanted, last_turn) = std::tuple(turns.front(), turns[wanted - 1], turns.back());
  }
  if (first_turn == last_turn) {
    refuse("{0} cannot divide a single {1}. Set {0} to 0.", option,
           singly              ? "row"
           : keys.time.empty() ? "group"
                               : "moment");
  }

  RowList held;
  size_t kept = 0;
  for (size_t i = 0; i < rows.size(); ++i) {
    if (turn(i) <= std::min(last_wanted, last_turn - 1)) {
      held.push_back(rows[i]);
    } else {
      rows[kept++] = rows[i];
    }
  }
  rows.resize(kept);
  return held;
}

std::vector<Split> k_folds(const RowList& rows, uint32_t folds, const RowKeys& keys, RandomBlock chance) {
  if (!keys.time.empty()) return folds_in_time(rows, folds, keys.time);
  RowList fold_of(key_count(rows));
  (keys.group.empty() ? deal_rows : deal_groups)(rows, folds, keys, chance, fold_of);
  return given_folds(rows, fold_of);
}

std::vector<Split> given_folds(const RowList& rows, const RowList& fold_of) {
  std::map<uint32_t, RowList> folds;
  for (const uint32_t row : rows) folds[fold_of[row]].push_back(row);
  std::vector<Split> splits;
  for (auto& [fold, valid] : folds) {
    RowList train(rows.size() - valid.size());
    std::ranges::set_difference(rows, valid, train.begin());
    splits.push_back({std::move(train), std::move(valid)});
  }
  return splits;
}

}  // namespace manyfit
