// From a network to the program that an engine runs for one goal.
#pragma once

#include "lib/program/network.hpp"
#include "lib/program/program.hpp"

namespace manyfit {

/// The network must have the loss or the output that the goal needs.
Program lower(const Network& network, Goal goal, const Target& target);
/// Whether a row's prediction needs nothing but that row: no other row, no fact of its batch and no random number.
bool predicts_row_by_row(const Network& network);
/// Of those that it has: the one to reckon memory by.
Goal costliest_goal(const Network& network);
/// Whether the fused CPU engine takes its batch one row at a time.
bool trains_on_single_rows(const Network& network);

}  // namespace manyfit
