// Which rows a baseline learns from, for each of the rows that it is scored on.
#pragma once

#include <memory>

#include "ensemble/model/model.hpp"
#include "ensemble/training/data/training_data.hpp"

namespace manyfit {

/// Some of the scored rows, and the rows to learn from for them.
struct Lesson {
  std::shared_ptr<const RowList> train;
  RowList places;  ///< among the scored rows
};

/// For `validated` rows, those of the members that judged them; otherwise all that any member learned from.
std::vector<Lesson> lessons_for(const Model& model, const TrainingData& data, const RowList& scored, bool validated);

/// Half as many: two neighbours become one, which learns from the rows that both had.
std::vector<Lesson> in_pairs(const std::vector<Lesson>& lessons, size_t rows_of_data);

/// The training rows of the one that has most.
const RowList& most_rows_of(const std::vector<Lesson>& lessons);

}  // namespace manyfit
