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
void trace_own_loss(Features& features, const Options& options, size_t row_devices, const Notify& notify);
/// Once the rows are encoded. Gives its gradient the size of the objective's own on some of these rows, which is what
/// the learning rate, `clip` and `epsilon` are made for.
void level_own_loss(Features& features, const Dataset& data, std::span<const uint32_t> rows, const Notify& notify);
/// On some of the rows. It is infinite if it gives no measure of a bad loss.
double own_loss_of_zeros(const Features& features, const Dataset& data);

}  // namespace manyfit
