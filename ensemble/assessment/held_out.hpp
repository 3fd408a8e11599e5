// Members' predictions of the rows that each was kept from, made by their stand-ins where they have any.
#pragma once

#include <functional>
#include <span>

#include "ensemble/prediction/evaluation.hpp"
#include "ensemble/training/data/training_data.hpp"

namespace manyfit {

/// What members are scored on, where, and how far that may go.
struct Scoring {
  const TrainingData& data;
  BackendRequest device;
  CancelCheck check_cancel{};
  size_t most_rows = SIZE_MAX;  ///< of each split
  /// Sees the rows behind each of the model's evaluations, once that is there.
  std::function<void(const std::string& name, const RowList&, const ScoredRows&)> observe{};
};

struct HeldOutScores {
  bool validated;  ///< otherwise some training rows stand in
  RowList rows;    ///< rising, like the scored
  ScoredRows scored;
  bool mixes = false;  ///< whether any row has several judges
};

/// Each row is judged by the members with a share that validated on it.
HeldOutScores score_held_out(const Model& model, const Scoring& scoring);

/// Calls `take(member, forecasts, truth)` for each of `members`, which must have weights, on several threads at once.
/// The rows are scoring_rows(split, scoring.most_rows).
void predict_held_out(const Model& model, const Scoring& scoring, std::span<const size_t> members,
                      const std::function<void(size_t, std::span<const double>, const Truth&)>& take);

/// Replaces the stand-ins' weights with their outputs on all rows, where those are fewer. A model keeps them only for
/// `merge`.
void shrink_stand_ins(Model& model, const Scoring& scoring);

}  // namespace manyfit
