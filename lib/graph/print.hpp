#pragma once

#include <string>

#include "lib/core/names.hpp"
#include "lib/graph/node.hpp"

namespace manyfit::graph {

Names names_of(Type /*tag*/);
Names names_of(Role /*tag*/);
Names names_of(Fact /*tag*/);

/// One line for each variable, and for each operation that a result needs.
std::string to_text(const Computation& computation);

}  // namespace manyfit::graph
