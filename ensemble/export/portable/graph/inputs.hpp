// Features::encode, on Values.
#pragma once

#include <optional>
#include <vector>

#include "ensemble/export/portable/graph/graph.hpp"

namespace manyfit::portable {

struct EncodedRow {
  std::vector<Port> ports;
  Value inputs;  ///< of the networks
  std::optional<Value> offset{};
  /// `predict` refuses a row whose offset is not.
  std::optional<Value> offset_is_usable{};
};

EncodedRow encode_row(const Features& features);

}  // namespace manyfit::portable
