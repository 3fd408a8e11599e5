// Passes that keep a graph's values and make it smaller.
#pragma once

#include "lib/graph/node.hpp"

namespace manyfit::graph {

struct Mode {
  bool training = false;
  bool drops = false;  ///< whether any member has a dropout rate, and it applies
};

/// The computation in `to`, with what the mode settles put in as constants.
Computation in_mode(const Computation& computation, Mode mode, const std::shared_ptr<Nodes>& to);

/// Folds constants, drops what changes nothing, and does element-wise work before broadcasting, not after. The results
/// can no longer be differentiated, since stop_gradient is among what is dropped.
Tensors simplified(Operands results);

/// With sums and maxima of a few terms written out, as over a window of two, so that they fuse with their neighbours.
Tensors with_short_reductions_unrolled(Operands results);

/// With each function and reduction computed without its axes of 1, so that a reshape which only adds or drops those
/// never stands between two functions that could be fused.
Tensors squeezed(Operands results);

}  // namespace manyfit::graph
