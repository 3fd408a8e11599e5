#include "ensemble/training/data/training_data.hpp"

#include <algorithm>

namespace manyfit {

TrainingData TrainingData::within(const Dataset& all, uint32_t first) const {
  TrainingData moved = *this;
  moved.arrays = all;
  const auto move_rows = [&](Split& split) {
    for (RowList* rows : {&split.train, &split.valid, &split.halved}) {
      for (uint32_t& row : *rows) row += first;
    }
  };
  std::ranges::for_each(moved.splits, move_rows);
  if (moved.refit) move_rows(*moved.refit);
  return moved;
}

bool TrainingData::validates() const {
  return groups.empty() ? bootstrap_seed || !splits[0].valid.empty()
                        : std::ranges::any_of(groups, &TrainingData::validates);
}

bool TrainingData::refits() const {
  return groups.empty() ? refit && validates() : std::ranges::any_of(groups, &TrainingData::refits);
}

std::shared_ptr<const Split> TrainingData::rows_of(int id, bool for_refit) const {
  if (!bootstrap_seed) return {std::shared_ptr<void>(), &split_of(id, for_refit)};
  Split drawn = bootstrap(split_of(id, for_refit), {*bootstrap_seed, static_cast<uint32_t>(id)});
  if (for_refit) drawn = {.train = std::move(drawn.train), .rescales = std::move(drawn.rescales)};
  drawn.row_weight = mean_weight(drawn.train);
  return std::make_shared<Split>(std::move(drawn));
}

double TrainingData::mean_weight(const RowList& rows) const {
  if (!objective.weighted) return 1;
  double sum = 0;
  for (const size_t row : rows) sum += objective.weight_of(arrays.y + row * arrays.y_columns, targets);
  return sum / static_cast<double>(rows.size());
}

size_t TrainingData::list_bytes() const {
  size_t rows = 0;
  for (const Split& split : splits) rows += split.train.size() + split.valid.size();
  size_t bytes = sizeof(uint32_t) * rows;
  for (const TrainingData& group : groups) bytes += group.list_bytes();
  return bytes;
}

size_t TrainingData::own_list_bytes() const {
  if (!bootstrap_seed) return 0;
  size_t rows = groups.empty() ? arrays.rows : 0;
  for (const TrainingData& group : groups)
    rows = std::max(rows, group.splits[0].train.size() + group.splits[0].valid.size());
  return 2 * sizeof(uint32_t) * rows;
}

Division TrainingData::division(size_t devices, size_t passes) const {
  const size_t first = arrays.held.first;
  const size_t end = first + std::min(arrays.rows, arrays.held.count);
  const auto start = [&](size_t device) {
    return device == devices ? end : first + (std::min(end, divided_rows) - first) * device / devices;
  };
  Division division{{}, &row_holders(), passes};
  for (size_t device = 0; device < devices; ++device)
    division.rows.push_back({start(device), start(device + 1) - start(device)});
  return division;
}

}  // namespace manyfit
