// A graph on its way to instructions: where each node that has been emitted lies.
#pragma once

#include <map>

#include "lib/graph/rewrite.hpp"
#include "lib/program/lowering/emit/placement.hpp"

namespace manyfit::graph {

class Emitted {
 public:
  Emitted(Operands effects, const std::vector<Stage>& of_nodes, InstructionList& so_far)
      : nodes(nodes_of(effects)),
        needed(needed_by(effects)),
        uses(count_uses(effects)),
        stages(of_nodes),
        places(places_of(effects, of_nodes, so_far)),
        views(nodes.size()),
        list(so_far) {}

  const View& view(const Node& node, size_t operand) const { return views[node.operands[operand]]; }
  const Shape& shape(const Node& node, size_t operand) const { return nodes[node.operands[operand]].shape; }
  View whole(const Node& node, size_t operand) {
    return list.whole(Stage::chunk, shape(node, operand), view(node, operand));
  }

  /// For a node that is computed in these loops.
  View allocate(int id, const Shape& loops) {
    const Shape& own = nodes[id].shape;
    const bool in_lanes = list.runs_in_lanes(loops) && row_axes(own) == 1;
    if (in_lanes != list.runs_in_lanes(own)) return list.allocate(own, in_lanes);
    const Place& place = places[id];
    View made = place.view;
    if (!place.is_shared()) return {list.allocate(own).buffer, 0, made.strides};
    if (place.host < 0) return made;
    if (!hosts_.contains(place.host)) hosts_[place.host] = list.allocate(nodes[place.host].shape).buffer;
    made.buffer = hosts_[place.host];
    return made;
  }

  const Nodes& nodes;
  const std::vector<int> needed;
  // By node.
  const std::vector<int> uses;
  const std::vector<Stage>& stages;
  const std::vector<Place> places;
  std::vector<View> views;

  InstructionList& list;

 private:
  std::map<int, int> hosts_;  ///< the buffer of each that has been begun
};

}  // namespace manyfit::graph
