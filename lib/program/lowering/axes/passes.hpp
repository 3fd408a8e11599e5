// Passes that follow an axis through a graph. All keep its values. The first two come before differentiation, so that
// the backward pass gains from them too.
#pragma once

#include "lib/graph/node.hpp"

namespace manyfit::graph {

/// With each node computing only the part of it that is read. If a transformer predicts from its last token, then its
/// last layer needs the others only as keys and values.
Computation trimmed(const Computation& computation);

/// With the functions before a pooling computed tap by tap. They then have the pooled shape, and share its map.
Computation split_into_taps(const Computation& computation);

struct DrawnRows {
  Tensors results;
  int64_t rows;
};

/// For results without rows, as those of a loss that draws its own data are. If a first axis of the draws is used as a
/// batch would be, it becomes the rows, and so can lie in the lanes and go in chunks.
std::optional<DrawnRows> with_drawn_rows(Operands results);

}  // namespace manyfit::graph
