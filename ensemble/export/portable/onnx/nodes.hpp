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

/// The names by which a graph's operators meet others.
struct Wiring {
  Name prefix;  ///< of the names that it makes up
  std::vector<Name> inputs{};
  std::vector<Name> outputs{};
  Name group{};  ///< of the rows, if it has groups
};

/// With the ports' own names.
Wiring wiring_of(const PredictionGraph& graph);
Nodes nodes_of(const PredictionGraph& graph, const Wiring& wiring);

bool has_operator(const graph::Node& composite);

}  // namespace manyfit::portable::onnx
