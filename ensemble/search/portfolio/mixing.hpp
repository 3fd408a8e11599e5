// `train` under the tuned recipe, when all is left to it: a few trials of differing settings, and the best mix of them.
#pragma once

#include <memory>

#include "ensemble/run/run.hpp"

namespace manyfit {

/// Whether the user has left the members to the recipe, and there are rows to choose them on.
bool will_mix(const Run& run, const Options& given);

Ensemble train_mixed(std::unique_ptr<Run> run, const Options& given);

}  // namespace manyfit
