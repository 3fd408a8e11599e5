// A linear model under an ensemble's loss: ridge, quantile, logistic or softmax regression, or a GLM with a log link.
#pragma once

#include <optional>

#include "ensemble/assessment/linear/design.hpp"
#include "ensemble/tabular/truth.hpp"

namespace manyfit::linear {

/// A fit has not reached its minimum. It is no std::exception, since nothing has failed.
struct Unconverged {};

/// It is fitted to one set of rows after another, each time afresh, and all within one budget. Work is counted in
/// multiply-adds, or their like, so that where it gives up does not depend on the machine.
class LinearModel {
 public:
  /// What it needs must outlive it. If the ranks divide the rows, all must make the same calls.
  LinearModel(const Features& features, const Dataset& data, double budget, CancelCheck check_cancel);

  size_t parameters() const;
  /// Of the loss and its gradient in one row.
  double cost_of_row() const;
  /// About how often a fit goes over its rows.
  double passes_in_fit() const;
  /// Settles for three or four digits of the loss, and for one inner fold.
  void hurry() { hurries_ = true; }

  /// The weak penalty 1 where rows are plenty, and otherwise the power of ten that cross-validates best within them.
  double choose_penalty(const RowSample& sample);
  /// How many fits to all of so many rows that is worth.
  double fits_to_choose(size_t rows) const;
  /// `penalty` is scikit-learn's `alpha` of Ridge, and 1 / `C` of LogisticRegression. Throws Unconverged.
  void fit(const RowSample& sample, double penalty);
  /// [rows, features.outputs()], as a network would give them.
  std::vector<float> outputs(std::span<const uint32_t> rows) const;

 private:
  size_t inner_folds_of(size_t rows) const;
  void prepare(const RowSample& sample);
  Vector class_frequencies(const RowSample& sample) const;
  void descend(const RowSample& sample, double penalty);
  double loss(const RowSample& sample, const Vector& coefficients, Vector& gradient);
  void add_rows(const RowSample& sample, RowRange places, const Vector& coefficients, Vector& sums) const;
  void spend(double work);

  const Features& features_;
  Dataset data_;
  Objective objective_;
  size_t outputs_;
  InputCounts counts_;
  double budget_;
  bool hurries_ = false;
  CancelCheck check_cancel_;
  std::optional<Design> design_;
  double row_scale_ = 1;  ///< with which the rows' weights average 1
  Vector curvature_;      ///< of a row's loss by each output, roughly
  Vector coefficients_;   ///< [outputs, the design's width]
};

}  // namespace manyfit::linear
