// Whether a batch may go through a graph in chunks, and what then runs when.
#pragma once

#include <optional>
#include <vector>

#include "lib/graph/node.hpp"

namespace manyfit::graph {

enum class Stage : uint8_t {
  before,  ///< it needs no rows
  chunk,   ///< it has rows, each of which needs only itself
  total,   ///< it combines all rows, chunk after chunk
  after    ///< it needs a total
};

/// By node, for results made of primitives and opaque nodes. None if some row needs another: through a total, as in
/// batch normalisation, or through a pair of rows or an index.
std::optional<std::vector<Stage>> stages_of(Operands results);

}  // namespace manyfit::graph
