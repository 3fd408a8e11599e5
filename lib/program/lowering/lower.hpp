// From a network to the program that an engine runs for one goal.
#pragma once

#include "lib/program/network.hpp"
#include "lib/program/program.hpp"

namespace manyfit {

/// What an engine wants of a program.
struct Target {
  /// With the rows in the vector lanes, and the layer kernels, whose order a member's vector must then have. Otherwise
  /// every tensor is flat, and every composite is expanded.
  bool in_lanes = false;
  int64_t rows = 1;     ///< of the largest batch
  int64_t chunk = 256;  ///< the most to take at once, if the graph allows it
  bool drops = false;   ///< whether any member has a dropout rate
};

/// The network must have the loss or the output that the goal needs.
Program lower(const Network& network, Goal goal, const Target& target);
/// Whether a row's prediction needs nothing but that row: no other row, no fact of its batch and no random number.
bool predicts_row_by_row(const Network& network);
/// Of those that it has: the one to reckon memory by.
Goal costliest_goal(const Network& network);

}  // namespace manyfit
