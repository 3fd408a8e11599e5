#pragma once

#include <optional>

#include <manyfit/options.hpp>

#include "ensemble/tabular/features/features.hpp"
#include "lib/math/loss.hpp"

namespace manyfit {

/// The loss whose constants the options give, if any.
std::optional<Loss> implied_loss(const Options& options);

/// Gives the objective its constants from options that a recipe has completed. Refuses those of another loss.
void set_constants(Objective& objective, const Options& options);

// For code of the user's own, in this order.

bool has_own_loss(const Options& options);
/// Names any such loss, and says how targets may be scaled for it and for the networks.
void choose_own_loss(Features& features, const Options& options);
/// Once the targets have their scaling. Refuses options that such a loss cannot serve.
void trace_own_loss(Features& features, const Options& options, size_t row_devices);
/// On some of the rows. It is infinite if it gives no measure of a bad loss.
double own_loss_of_zeros(const Features& features, const Dataset& data);

}  // namespace manyfit
