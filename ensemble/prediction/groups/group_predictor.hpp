// Prediction with `per`: each row goes to its own group's members, and to no others.
#pragma once

#include <functional>
#include <set>

#include <manyfit/ensemble.hpp>

#include "ensemble/prediction/prediction.hpp"
#include "ensemble/tabular/groups/grouped_rows.hpp"

namespace manyfit {

/// Serves one call, which may have many tables. A group's engine lives only while its rows are predicted: thousands
/// would take much memory, and loading one costs about as much as a few rows.
class GroupPredictor {
 public:
  /// It borrows the model and the options. `extras` are as the whole model would have them.
  GroupPredictor(const Model& whole, const PredictOptions& options, BackendRequest request, Extras extras);

  /// Each stands for the member with that id in the row's group.
  const std::vector<int>& member_ids() const { return member_ids_; }

  Prediction predict(const Table& table);
  /// The same, so many rows at a time.
  void predict(const Table& table, size_t rows_at_once,
               const std::function<void(size_t first_row, const Prediction&)>& take);
  Evaluation evaluate(const Table& table);
  /// Of all the rows that `predict` has had.
  void warn() const;

 private:
  using Work = std::function<void(size_t part, Predictor&, const Table&)>;

  /// Works on the parts of groups that have members, several at once. The others' rows are strays.
  void for_each_part(const GroupedRows& rows, const Work& work);
  void warn_of_rest(std::string_view fate_of_strays) const;

  const Model& whole_;
  const PredictOptions& options_;
  BackendRequest request_;
  Extras extras_;
  Matcher matcher_;
  std::vector<int> member_ids_;
  Strays strays_;
  Surprises surprises_;
  std::set<std::string> without_intervals_;
};

}  // namespace manyfit
