// Members' predictions of the rows that each was kept from, made by their stand-ins where they have any.
#pragma once

#include <functional>
#include <span>

#include "ensemble/prediction/evaluation.hpp"
#include "ensemble/training/job.hpp"

namespace manyfit {

/// How far scoring may go.
struct Budget {
  size_t most_rows = SIZE_MAX;  ///< of each split
  Heed heed{};
};

struct HeldOutVerdicts {
  bool validated;  ///< otherwise some training rows stand in
  RowList rows;    ///< rising, like the verdicts
  Verdicts verdicts;
  bool mixes = false;  ///< whether any row has several judges
};

/// Each row is judged by the members with a share that validated on it.
HeldOutVerdicts judge_held_out(const Job& job, const Model& model, const Budget& budget);

/// Calls `take(member, forecasts, truth)` for each of `members`, which must have weights, on several threads at once.
/// The rows are scoring_rows(split, most_rows).
void predict_held_out(const Job& job, const Model& model, std::span<const size_t> members, size_t most_rows,
                      const std::function<void(size_t, std::span<const double>, const Truth&)>& take);

/// Replaces the stand-ins' weights with their outputs where those are fewer. A model keeps them only for `merge`.
void shrink_stand_ins(const Job& job, Model& model, const Heed& heed);

}  // namespace manyfit
