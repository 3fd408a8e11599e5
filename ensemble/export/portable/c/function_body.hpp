// A graph as C statements for one row. A tensor is a local array or a view of one, and a stack is a loop over its
// members.
#pragma once

#include <string>
#include <vector>

#include "ensemble/export/portable/c/statements.hpp"
#include "ensemble/export/portable/prediction/prediction_graph.hpp"

namespace manyfit::portable::c {

struct FunctionBody {
  struct Table {
    std::string name;
    Tensor values;
  };

  Code code;
  std::string helpers;        ///< the functions that it calls
  std::vector<Table> tables;  ///< the constants and weights that it reads
};

/// `inputs` and `outputs` are how C spells each port. All names at file scope begin with `prefix`.
FunctionBody body_of(const PredictionGraph& graph, const std::vector<std::string>& inputs,
                     const std::vector<std::string>& outputs, const std::string& prefix);

/// Whether a helper stands for this composite. A definition of one would have statements for each step.
bool has_helper(const graph::Node& composite);

}  // namespace manyfit::portable::c
