// The encoded rows as a linear model sees them. They are read where they lie, and never copied.
#pragma once

#include "ensemble/assessment/linear/minimise.hpp"
#include "ensemble/assessment/sample.hpp"

namespace manyfit::linear {

/// Each output has `width()` coefficients: first the `dense()` ones, for the numbers, the flags and the intercept, and
/// then one for each entry of an embedded category. Numbers are standardised, and flags only centred.
class Design {
 public:
  struct Row {
    Vector dense;
    std::vector<size_t> entries;  ///< the coefficients whose input is 1
  };

  /// If the ranks divide the rows, all must call this, and `preconditioner`.
  Design(const Features& features, const Dataset& data, const RowSample& sample);

  size_t dense() const { return centres_.size() + 1; }
  size_t intercept() const { return centres_.size(); }
  size_t width() const { return squares_.size(); }

  /// Returns false for a row that another rank holds.
  bool read(size_t row, Row& into) const;
  double output(const Row& row, const double* coefficients) const;
  void add_to(double* coefficients, double factor, const Row& row) const;
  /// Adds up what each rank has found in its own rows.
  void sum_over_ranks(std::span<double> values) const;

  /// For a loss that has so much `curvature` by each output, and a penalty that has so much by each coefficient.
  Preconditioner preconditioner(const Vector& curvature, double of_penalty) const;

  /// The multiply-adds of making one from so many rows, beyond a few passes over them.
  static double cost_of_correlating(size_t dense, size_t rows);

 private:
  void standardise(const RowSample& sample, size_t numbers);
  void correlate(const RowList& rows);

  Dataset data_;
  size_t inputs_;
  Vector centres_;
  Vector factors_;
  Vector squares_;       ///< of each input, summed over the sample
  Vector correlations_;  ///< [dense, dense], in the lower triangle; none if they are too many
};

}  // namespace manyfit::linear
