// The steps between trained members and their file. Any may be cut short or fail, and none may cost the members.
#pragma once

#include <filesystem>
#include <functional>
#include <string_view>

#include "ensemble/assessment/held_out.hpp"
#include "ensemble/tabular/prepared_table.hpp"
#include "ensemble/training/loop/monitor.hpp"

namespace manyfit {

/// Runs a step that follows training. If it fails, the members must survive: this returns false, and the failure is
/// told and kept in the model, with `loss`, which says what the model lacks.
bool attempt(Model& model, Monitor& monitor, const std::function<void()>& step, std::string_view loss);

struct Conclusion {
  double temperature;  ///< or 0 to fit it
  bool balances;
  bool scores_all_rows;  ///< whatever the time limit
  bool has_checkpoint;
  double models = 1;  ///< that share the time: one for each group
};

/// Balances and assesses the members, as far as an interruption, the time limit and memory allow.
void conclude(Model& model, Scoring scoring, const Holdout& holdout, const Conclusion& wanted, Monitor& monitor);

/// Writes the out-of-fold predictions as CSV.
void deliver_out_of_fold(Model& model, const std::filesystem::path& path, Monitor& monitor, bool may_be_interrupted);

}  // namespace manyfit
