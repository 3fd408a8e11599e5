#pragma once

#include <optional>

#include <manyfit/options.hpp>

#include "lib/math/loss.hpp"

namespace manyfit {

/// The loss whose constants the options give, if any.
std::optional<Loss> implied_loss(const Options& options);

/// Gives the objective its constants from options that a recipe has completed. Refuses those of another loss.
void set_constants(Objective& objective, const Options& options);

}  // namespace manyfit
