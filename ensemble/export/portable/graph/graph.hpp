// All that `predict` computes for a row, from its cells to its results, for the formats that run by themselves.
#pragma once

#include <string>
#include <vector>

#include <manyfit/export.hpp>

#include "ensemble/export/portable/graph/value.hpp"
#include "ensemble/model/model.hpp"

namespace manyfit::portable {

struct Port {
  std::string name;
  Value value;
  std::string meaning;  ///< For people. Any text of the user's in it is an excerpt.
  /// Whether a row has a list of elements, even of one, and not a single one.
  bool is_list = value->width > 1;
};

struct Graph {
  std::vector<Port> inputs;
  std::vector<Port> outputs;  ///< The prediction first.

  /// Whether its one input is a row of an array.
  bool takes_array() const { return inputs.front().is_list; }
  std::vector<const Node*> nodes() const;
};

/// Whether a format has an operator for an activation. The others are traced from their formulas.
using HasOperator = bool (*)(Activation);

/// It borrows the model's weights.
Graph graph_of(const Model& model, const ExportOptions& options, HasOperator has_operator);

}  // namespace manyfit::portable
