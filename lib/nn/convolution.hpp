// What the nodes of convolutions and pooling hold.
#pragma once

#include "lib/graph/node.hpp"

namespace manyfit::graph {

/// A window along one axis. Padding below zero cuts.
struct Slide {
  int64_t size, stride, dilation, before, after;

  int64_t span() const { return (size - 1) * dilation + 1; }
};

/// From the attributes {groups, and a Slide's five for each of the operand's last axes}, which it checks.
std::vector<Slide> slides_of(const Node& call);

}  // namespace manyfit::graph
