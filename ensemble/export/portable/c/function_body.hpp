// A Graph as C statements for one row. A Value is a local array, and a stack is a loop over its members.
#pragma once

#include <string>
#include <vector>

#include "ensemble/export/portable/graph/graph.hpp"

namespace manyfit::portable::c {

struct FunctionBody {
  struct Table {
    std::string name;
    const Node* node;
  };

  std::string statements;
  std::string helpers;        ///< the functions that they call
  std::vector<Table> tables;  ///< the constants and weights that they read
  std::vector<Value> owned;   ///< those of the tables that the graph does not hold
  size_t stack_bytes = 0;     ///< of the local arrays
};

/// `inputs` and `outputs` are how C spells each port. All names at file scope begin with `prefix`.
FunctionBody body_of(const Graph& graph, const std::vector<std::string>& inputs,
                     const std::vector<std::string>& outputs, const std::string& prefix);

}  // namespace manyfit::portable::c
