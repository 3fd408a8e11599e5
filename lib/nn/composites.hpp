// The operations that stay one node of a graph, because an engine has a kernel for them or a format an operator.
#pragma once

#include <optional>

#include "lib/graph/node.hpp"
#include "lib/math/choices.hpp"
#include "lib/math/loss.hpp"

namespace manyfit::graph {
namespace composites {

// Each is given with its (operands) and {attributes}.

extern const Composite kMatmul;     ///< (a, b), each with two axes or more
extern const Composite kMean;       ///< (x) {axes...}, which stay
extern const Composite kSoftmax;    ///< (x) {axis}
extern const Composite kLayerNorm;  ///< (x)
extern const Composite kDropout;    ///< (x) {stream}, at the member's rate
extern const Composite kScale;      ///< (x, weight, bias) {gain}
extern const Composite kPeriodic;   ///< (x, frequency, phase, weight)
extern const Composite kLookup;     ///< (x, table) {codes}

// These have the attributes that `slides_of` reads.
extern const Composite kConv;           ///< (x, weight)
extern const Composite kConvTranspose;  ///< (x, weight)
extern const Composite kMaxPool;        ///< (x)
extern const Composite kAvgPool;        ///< (x)

// These have the operands and results of detail::lstm and detail::gru, and {whether the last step comes first}.
extern const Composite kLstm;
extern const Composite kGru;

const Composite& of(Activation activation);  ///< (x)
const Composite& of(Loss loss);              ///< (outputs, y) {weighted, offset; the Objective's constants}

/// Null if there is none.
const Composite* named(std::string_view name);

}  // namespace composites

/// Whether a node is an activation of its first operand, by a composite or by the primitives that mean the same.
std::optional<Activation> activation_of(const Tensor& y);
/// Whether it is one of the built-in losses.
std::optional<Objective> objective_of(const Node& node);

}  // namespace manyfit::graph
