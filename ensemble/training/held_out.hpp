// Members' predictions of the rows that each was kept from.
#pragma once

#include <functional>
#include <span>

#include "ensemble/prediction/evaluation.hpp"
#include "ensemble/training/job.hpp"

namespace manyfit {

struct HeldOutVerdicts {
  bool validated;  ///< otherwise some training rows stand in
  RowList rows;    ///< in the order of the verdicts
  Verdicts verdicts;
};

/// Each row is judged by the members with a share that validated on it, up to `most_rows` of each split.
HeldOutVerdicts judge_held_out(const Job& job, const Model& model, size_t most_rows = SIZE_MAX);

/// Calls `take(member, forecasts, truth)` for each of `members`, which must have weights, on several threads at once.
void predict_held_out(const Job& job, const Model& model, std::span<const size_t> members,
                      const std::function<void(size_t, std::span<const double>, const Truth&)>& take);

}  // namespace manyfit
