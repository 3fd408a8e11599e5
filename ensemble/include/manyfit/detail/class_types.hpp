// The library knows classes as text. A front end whose labels have types keeps those in the model.
#pragma once

#include <string>
#include <vector>

#include <manyfit/ensemble.hpp>

namespace manyfit::detail {

/// For each target, NumPy's name of the type, or "" where the classes' spelling tells it.
std::vector<std::string> class_types(const Ensemble& model);
Ensemble with_class_types(const Ensemble& model, std::vector<std::string> types);

}  // namespace manyfit::detail
