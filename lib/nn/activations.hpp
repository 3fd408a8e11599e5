#pragma once

#include <manyfit/graph.hpp>

#include "lib/math/choices.hpp"

namespace manyfit::graph {

Tensor activate(const Tensor& x, Activation activation);

}  // namespace manyfit::graph
