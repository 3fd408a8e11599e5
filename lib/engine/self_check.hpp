// A quick comparison of an engine with the reference, for users' machines. Each trial trains a small stack of awkward
// shape on both, and compares weights, losses and outputs.
#pragma once

#include "lib/engine/backend.hpp"

namespace manyfit {

struct CheckResult {
  double deviation;  ///< the largest relative difference from the reference
  double tolerance;

  bool passed() const { return deviation <= tolerance; }
};

/// Tries every kind of layer, activation, loss and optimizer that the engine has.
CheckResult check_against_reference(const Backend& backend);

/// Throws unless the engine passes the trials of the workload's layers, activations and loss. Each is made once in a
/// process.
void require_trust(const Backend& backend, const Workload& workload);

}  // namespace manyfit
