// Model files of format version 1, which kept in their metadata what later ones keep in tensors.
#pragma once

#include "ensemble/model/results_json.hpp"
#include "ensemble/model/tensors.hpp"

namespace manyfit {

ModelTensors tensors_of_version_1(const Json& metadata);

}  // namespace manyfit
