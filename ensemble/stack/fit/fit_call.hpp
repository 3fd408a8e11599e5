#pragma once

#include "ensemble/stack/fit/fit_data.hpp"

namespace manyfit {

/// What one call of `fit` was given, checked against the stack. It borrows all of that.
class FitCall {
 public:
  static constexpr int64_t kMostSteps = int64_t{1} << 50;

  FitCall(const StackState& state, const NamedArrays& arrays, const FitOptions& given);

  const FitOptions& options;
  FitData data;
  std::optional<FitData> valid;
  std::vector<Split> splits;  ///< of `row_sets`

  /// It reads all the data, so it is worked out only when it is first needed.
  const FitProgress::Job& job() const;

 private:
  const StackState& state_;
  mutable FitProgress::Job job_;
};

}  // namespace manyfit
