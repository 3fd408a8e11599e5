// A network in a file: its layers as JSON, and its parameters as tensors.
#pragma once

#include <vector>

#include "ensemble/model/results_json.hpp"
#include "lib/engine/network.hpp"
#include "lib/io/safetensors.hpp"

namespace manyfit {

Json network_to_json(const Network& network);
/// Refuses layers that do not fit together. The result has no dropout.
Network network_from_json(const Json& json);

/// One tensor of the file: the same stretch of every member's parameters.
struct StackedTensor {
  TensorInfo info;
  size_t offset;
  size_t length;
};

/// Together they cover the parameters, in order. Each kind of layer counts from 0, and dense ones are called `layers`.
std::vector<StackedTensor> tensors_of(const Network& network, size_t stack, size_t members);

}  // namespace manyfit
