#pragma once

#include "ensemble/training/roster.hpp"

namespace manyfit {

/// With --refit, trains each member that has a share again: from its start, on the training and validation rows
/// together, for about as many epochs as it kept. One whose refit does not end well stays as it was, with a warning.
void refit_members(Roster& roster);

}  // namespace manyfit
