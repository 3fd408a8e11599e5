// Features::encode, as a graph.
#pragma once

#include <optional>
#include <vector>

#include "ensemble/export/portable/prediction/figures.hpp"

namespace manyfit::portable {

struct EncodedRow {
  std::vector<Port> ports;
  Tensor inputs;  ///< of the networks
  std::optional<Tensor> offset{};
  /// `predict` refuses a row whose offset or token ids are not.
  std::optional<Tensor> is_usable{};
};

EncodedRow encode_row(const Figures& figures, graph::Nodes& nodes);

/// The same ports, and the row's position in Features::groups, or -1.
std::pair<std::vector<Port>, Tensor> find_group(const Features& features, graph::Nodes& nodes);

}  // namespace manyfit::portable
