// A quick comparison of an engine with the reference, for users' machines.
#pragma once

#include "lib/engine/backend.hpp"

namespace manyfit {

enum class Effort : uint8_t {
  brief,    ///< a few milliseconds
  thorough  ///< every activation, loss and optimizer
};

struct CheckResult {
  double deviation;  ///< the largest relative difference from the reference
  double tolerance;

  bool passed() const { return deviation <= tolerance; }
};

/// Trains small stacks of awkward shapes on `backend` and on the reference, and compares weights and losses.
CheckResult check_against_reference(const Backend& backend, Effort effort);

}  // namespace manyfit
