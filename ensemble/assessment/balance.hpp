#pragma once

#include "ensemble/assessment/held_out.hpp"

namespace manyfit {

/// Moves the last bias of each member, and of its stand-ins, so that its predictions add up to the targets of its
/// training rows. An early epoch, and Adam's damping of rare large gradients, both leave that total off. Losses that
/// aim at no plain mean are left alone.
void balance_members(Model& model, const Scoring& scoring);

}  // namespace manyfit
