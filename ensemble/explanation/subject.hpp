// What is explained: a model with the rows that it can predict.
#pragma once

#include <algorithm>
#include <functional>

#include <manyfit/explain.hpp>

#include "ensemble/prediction/predictor.hpp"
#include "ensemble/training/data/split.hpp"
#include "lib/math/statistics.hpp"

namespace manyfit::explanation {

/// The rows that one set of members predicts: all of them or, with `per`, a group's.
struct Part {
  const Model* model;  ///< a group's lacks its members
  size_t group = 0;
  Encoded encoded{};              ///< with targets, each has a weight
  RowList table_rows{};           ///< where each is in the table
  std::vector<double> weights{};  ///< as the table has them, or 1
};

/// Some rows of a part, as floats that may be changed.
struct RowCopy {
  RowCopy(const Part& part, const RowList& rows);

  Dataset dataset() const { return {count, x.data(), y.data(), y_columns}; }
  /// Gives one of them these `inputs` of the `donor`.
  void take(size_t row, std::span<const size_t> inputs, const Numbers& donor);

  size_t count;
  size_t width;
  int y_columns;
  std::vector<float> x;
  std::vector<float> y;
};

class Subject {
 public:
  /// It borrows all three. Rows without a target are left out, unless none has one.
  Subject(const Model& model, const Table& table, const ExplainOptions& options);

  const Model& model() const { return model_; }
  const Table& table() const { return table_; }
  bool has_targets() const { return has_targets_; }
  const std::vector<Part>& parts() const { return parts_; }
  size_t rows() const { return rows_; }
  /// The multiply-adds, or their like, of predicting one.
  double cost_of_row() const;
  /// Members are told apart by id, so that one stands for its like in every group.
  size_t place_of(const MemberState& member) const { return std::ranges::lower_bound(ids_, member.id) - ids_.begin(); }
  /// By place.
  const std::vector<double>& shares() const { return shares_; }
  Random random(uint32_t stream) const { return {options_.seed, stream}; }

  using Work = std::function<void(const Part&, Predictor&, size_t rows)>;
  /// Shares out about so many `rows`. If that would leave each part too few, only some parts are drawn.
  void for_each_part(size_t rows, const Work& work) const;
  /// Throws if the caller has asked for a stop.
  void check_cancel() const;

 private:
  Part part_of(const Model& own, const Table& rows, Surprises& surprises) const;
  void add_groups(Surprises& surprises);

  const Model& model_;
  const Table& table_;
  const ExplainOptions& options_;
  BackendRequest request_;
  bool has_targets_;
  std::vector<Part> parts_;
  size_t rows_ = 0;
  std::vector<int> ids_;
  std::vector<double> shares_;
};

/// The standard deviation of the members' figures, weighted by their shares. With equal shares it is the sample's.
class MemberSpread {
 public:
  void add(double figure, double share) { figures_.emplace_back(figure, share); }
  double std() const;

 private:
  std::vector<std::pair<double, double>> figures_;
};

}  // namespace manyfit::explanation
