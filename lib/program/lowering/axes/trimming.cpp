#include <algorithm>

#include "lib/core/vectors.hpp"
#include "lib/graph/rewrite.hpp"
#include "lib/program/lowering/axes/links.hpp"
#include "lib/program/lowering/axes/passes.hpp"

namespace manyfit::graph {
namespace {

/// Of an axis. The rows are always whole, from 0 to kRows.
struct Span {
  int64_t start, stop;

  bool operator==(const Span&) const = default;
};
using Box = std::vector<Span>;

Box whole(const Shape& shape) {
  return collect<Span>(shape, [](int64_t size) { return Span{0, size}; });
}

/// What a node reads of an operand, to compute this much of itself.
Box read_by(const Nodes& nodes, const Node& node, size_t operand, const Box& own) {
  Box box = whole(nodes[node.operands[operand]].shape);
  std::ranges::transform(links_of(nodes, node, operand), box, box.begin(),
                         [&](int64_t link, Span all) { return link == kUnlinked ? all : own[link]; });
  if (node.op == Op::slice) {
    const Span part = own[node.integers[0]];
    box[node.integers[0]] = {node.integers[1] + part.start, node.integers[1] + part.stop};
  }
  return box;
}

/// By node: the least box around all that is read of it, which it can compute by itself. It is empty for all of it.
std::vector<Box> boxes_for(const Computation& computation) {
  const Nodes& nodes = *computation.nodes;
  const Tensors results = computation.results();
  std::vector<std::optional<Box>> boxes(nodes.size());
  for (const Tensor& result : results) boxes[id_of(result)] = Box();
  const std::vector<int> needed = needed_by(results);
  for (auto id = needed.rbegin(); id != needed.rend(); ++id) {
    const Node& node = nodes[*id];
    Box& own = *boxes[*id];
    for (int64_t axis = 0; axis < std::ssize(own); ++axis) {
      if (node.op != Op::slice && !is_divisible(nodes, node, axis)) own[axis] = {0, node.shape[axis]};
    }
    if (own == whole(node.shape)) own.clear();
    for (size_t i = 0; i < node.operands.size(); ++i) {
      std::optional<Box>& known = boxes[node.operands[i]];
      if (own.empty() && node.op != Op::slice) known = Box();
      if (known && known->empty()) continue;
      const Box read = read_by(nodes, node, i, own.empty() ? whole(node.shape) : own);
      if (!known) known = read;
      std::ranges::transform(*known, read, known->begin(), [](Span a, Span b) {
        return Span{std::min(a.start, b.start), std::max(a.stop, b.stop)};
      });
    }
  }
  return collect<Box>(boxes, [](const std::optional<Box>& box) { return box.value_or(Box()); });
}

}  // namespace

Computation trimmed(const Computation& computation) {
  const Nodes& nodes = *computation.nodes;
  const std::vector<Box> boxes = boxes_for(computation);
  if (std::ranges::all_of(boxes, &Box::empty)) return computation;
  const auto box_of = [&](int id) { return boxes[id].empty() ? whole(nodes[id].shape) : boxes[id]; };
  const auto to = std::make_shared<Nodes>(true);
  return rewrite(computation, to, [&](const Tensor& old, Operands operands) {
    const Node& node = node_of(old);
    const Box own = box_of(id_of(old));
    Tensors parts(operands.begin(), operands.end());
    for (size_t i = 0; i < parts.size(); ++i) {
      const Box read = read_by(nodes, node, i, own);
      const Box held = box_of(node.operands[i]);
      for (int axis = 0; axis < std::ssize(read); ++axis) {
        if (read[axis] != held[axis])
          parts[i] = slice(parts[i], axis, read[axis].start - held[axis].start, read[axis].stop - held[axis].start);
      }
    }
    if (node.op == Op::slice) return parts[0];
    return resized(*to, node, parts, collect<int64_t>(own, [](Span span) { return span.stop - span.start; }));
  });
}

}  // namespace manyfit::graph
