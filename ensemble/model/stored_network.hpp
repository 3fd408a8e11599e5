// A network in a file: its graph as JSON, and its parameters, state and large constants as tensors.
#pragma once

#include <span>
#include <vector>

#include "lib/io/json_fields.hpp"
#include "lib/io/safetensors.hpp"
#include "lib/program/network.hpp"

namespace manyfit {

struct StoredGraph {
  Json json;
  /// The values of the constants that JSON would not hold well, one after another.
  std::vector<float> constants{};
};

StoredGraph stored_graph(const Network& network);
/// It trusts nothing: every node is made anew by its operation's own rule. The result has no initial values.
Network network_from_graph(const Json& json, std::span<const float> constants);
std::string constants_tensor(size_t stack);

/// One tensor of the file: the same stretch of every member's vector.
struct StackedTensor {
  TensorInfo info;
  size_t offset;
  size_t length;
};

/// One for each parameter and state, under its name. Together they cover the vector, in order.
std::vector<StackedTensor> tensors_of(const Network& network, size_t stack, size_t members);

}  // namespace manyfit
