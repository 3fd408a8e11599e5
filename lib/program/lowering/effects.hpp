// The opaque nodes through which a lowered graph reads its data and hands over its results. With kernels::kLayer and
// kernels::kLoss, they are all that it has beside primitives.
#pragma once

#include "lib/graph/node.hpp"

namespace manyfit::graph::effects {

// Each is given with its (operands) and {attributes}.

inline constexpr Composite kLoad{"load", 0};        ///< {the Port, the first column}
inline constexpr Composite kWeights{"weights", 0};  ///< {the offset in the member's vector}

inline constexpr Composite kStore{"store", 1};  ///< (x) {the Port}
inline constexpr Composite kReport{"report",
                                   1};        ///< (values) {0 for the loss, or a record's number}, which are added up
inline constexpr Composite kGive{"give", 1};  ///< (gradient) {the offset in Space::gradient}
inline constexpr Composite kUpdate{"update", 1};  ///< (value) {the state's offset}

inline constexpr Composite kSlopes{"slopes", 1};  ///< (a layer), of its activation and dropout
/// (x, dy) {the layer, whether x is a layer whose slopes it applies}: the gradient by x.
inline constexpr Composite kLayerBack{"layer_back", 2};

}  // namespace manyfit::graph::effects
