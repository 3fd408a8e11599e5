// Passes that change how a graph treats its rows.
#pragma once

#include <optional>

#include "lib/graph/node.hpp"

namespace manyfit::graph {

/// The same loss, for batches of exactly so many rows. They are then an axis like any other, so that a longer one can
/// fill the vector lanes.
Computation with_fixed_rows(const Computation& loss, int64_t rows);

/// The backward pass of an output on so many rows, as a computation that can be differentiated in turn. It takes one
/// row: the batch's inputs, row by row, and then the gradient by its output. It gives the gradient by those inputs,
/// and then by the parameters.
Computation backward_pass_of(const Computation& network, int64_t rows);

/// The same loss and records with one value for each row, whose mean they are, so that shards of a batch add up. There
/// is none unless they are linear in their sums over the rows.
std::optional<Computation> row_by_row(const Computation& loss);

}  // namespace manyfit::graph
