// From a tree of layers to a graph.
#pragma once

#include "lib/nn/text/network_text.hpp"

namespace manyfit::text {

NetworkText::Built build(const Layers& layers, const graph::Shape& row_shape, bool has_channels_first, int outputs);

}  // namespace manyfit::text
