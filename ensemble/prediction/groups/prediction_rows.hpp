// Moving rows from one Prediction to another.
#pragma once

#include <span>
#include <vector>

#include "ensemble/model/model.hpp"

namespace manyfit {

/// Rows that nothing is said of: NaN, the label -1 and empty sets.
Prediction blank_prediction(const Model& model, size_t rows, bool with_intervals = false,
                            std::vector<int> member_ids = {});

/// Row i of `part` becomes row `places[i]` of `all`, which has at least its fields and members. Threads may fill
/// different rows at once.
void place_rows(const Prediction& part, std::span<const uint32_t> places, Prediction& all);

/// Of a prediction without members.
Prediction some_rows(const Model& model, const Prediction& all, RowRange rows);

}  // namespace manyfit
