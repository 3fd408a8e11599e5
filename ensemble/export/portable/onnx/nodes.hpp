// A Graph as ONNX operators. A Value is [rows, width], or [members, rows, width] within a stack, so that MatMul takes a
// whole stack at once.
#pragma once

#include <string>
#include <vector>

#include "ensemble/export/portable/graph/graph.hpp"
#include "ensemble/export/portable/onnx/protobuf.hpp"

namespace manyfit::portable::onnx {

struct Nodes {
  struct Weights {
    Message tensor;  ///< all but the data
    const Node* node;
  };

  Message graph;  ///< with the operators and the small constants
  std::vector<Weights> weights;
  bool uses_ml_domain = false;
};

Nodes nodes_of(const Graph& graph);

bool has_operator(Activation activation);

/// Adds a number to a tensor's raw data.
void append_as(Type type, double value, std::string& bytes);

}  // namespace manyfit::portable::onnx
