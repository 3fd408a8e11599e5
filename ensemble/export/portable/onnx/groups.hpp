// A model with groups, as a Loop over those that the rows have. Each turn takes one group's rows and weights, so a row
// costs only its own members.
#pragma once

#include "ensemble/export/portable/onnx/nodes.hpp"

namespace manyfit::portable::onnx {

/// `routing` gives each row's group, and `graph` predicts the rows of one.
Nodes nodes_by_group(const PredictionGraph& routing, const PredictionGraph& graph);

}  // namespace manyfit::portable::onnx
