// Scores over the rows of all groups. Each group has its own scaling, so they are put together in the targets' units.
#pragma once

#include <span>
#include <vector>

#include "ensemble/prediction/evaluation.hpp"

namespace manyfit {

/// What a group's members said of some of its rows.
struct ScoredGroup {
  const Model* model;  ///< the group's own
  ScoredRows scored;
  Evaluation evaluation;  ///< with each member's own scores
  // In training: which rows of which data those are.
  Dataset data{};
  std::vector<uint32_t> rows{};
};

ScoredGroup scored_group(const Model& own, ScoredRows scored, Evaluation evaluation);

/// As if one ensemble had predicted all these rows. A member stands for those with its id, in all groups. A
/// regression's `ece` is left out, and so are the members' figures where there are several targets.
Evaluation pooled_evaluation(const Model& whole, std::span<const ScoredGroup> groups);

/// A regression's figures for one target.
Metrics pooled_for_target(const Model& whole, std::span<const ScoredGroup> groups, size_t target);

/// From figures of another predictor on each group's rows. It has only those that add up, and none for several targets.
Metrics pooled_metrics(const Model& whole, std::span<const ScoredGroup> groups, std::span<const Metrics> each);

/// All rows, in the scaling of `features`. Of a regression it has only the means.
ScoredRows pooled_rows(const Features& features, std::span<const ScoredGroup> groups);

}  // namespace manyfit
