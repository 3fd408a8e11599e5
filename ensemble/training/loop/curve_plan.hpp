#pragma once

#include <cstddef>
#include <cstdint>

#include "ensemble/training/state/learning_curve.hpp"

namespace manyfit {

/// The epochs that a member's learning curve keeps: each of the first 32, then 16 to every doubling, and its latest.
/// They do not depend on how many epochs are planned, so a run that is extended has the curve of an unbroken one.
class CurvePlan {
 public:
  /// A `watched` member stops to be validated after every epoch anyway. Any other must stop for the curve's sake, and
  /// leaves out the points that would add more than a few percent to its training.
  CurvePlan(size_t train_rows, size_t valid_rows, bool watched);

  bool keeps(int epoch) const;
  bool validates(int epoch) const;
  /// The first epoch to keep after this one.
  int64_t next_after(int epoch) const;

  /// Takes from the end of a curve what is there only because that epoch was the latest.
  void settle(LearningCurve& curve) const;

 private:
  size_t stride_ = 1;
  size_t valid_stride_ = 1;  ///< 0 without validation rows
};

}  // namespace manyfit
