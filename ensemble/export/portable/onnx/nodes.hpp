// A graph as ONNX operators. A tensor that is a member's own gets a first axis for the members of its stack, so that
// MatMul takes a whole stack at once.
#pragma once

#include <vector>

#include "ensemble/export/portable/onnx/writer.hpp"
#include "ensemble/export/portable/prediction/prediction_graph.hpp"

namespace manyfit::portable::onnx {

struct Nodes {
  struct Weights {
    Message tensor;  ///< all but the data
    Tensor table;
  };

  Message graph;  ///< with the operators and the constants that all members share
  std::vector<Weights> weights;
  bool uses_ml_domain = false;
};

Nodes nodes_of(const PredictionGraph& graph);

bool has_operator(const graph::Node& composite);

}  // namespace manyfit::portable::onnx
