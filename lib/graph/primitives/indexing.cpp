// The two primitives that take indices, each the other's derivative. Indices choose along one axis and broadcast along
// the others. One that is out of range counts as the nearest in range, so that no graph can read or write past a
// tensor.
#include <algorithm>

#include "lib/graph/axes.hpp"
#include "lib/graph/primitives/primitive.hpp"

namespace manyfit::graph::primitives {
namespace {

/// The shape of what `indices` pick from a table.
Shape picked_shape(Shape table, const Tensor& indices, size_t axis) {
  need(indices.type() == Type::integer, "the indices must be integers. An input can be declared so, or `cast`");
  need(indices.shape().size() == table.size(), "they must have equally many axes");
  need(table[axis] <= kMaxInteger, "an index reaches 2^24 entries at most");
  table[axis] = 1;
  return broadcast_shapes(table, indices.shape());
}

Index place_in(const Values& table, Index index, const Values& indices, int64_t axis) {
  index[axis] = entry_of(indices.at(index), table.shape[axis]);
  return index;
}

/// (table, indices) {axis}
struct Gather {
  static constexpr auto kName = "gather";
  static constexpr size_t kOperands = 2;

  static void infer(Node& node, Operands operands) {
    need(node.integers.size() == 1, "it needs one axis");
    node.type = operands[0].type();
    node.shape = picked_shape(operands[0].shape(), operands[1], axis_at(node, 0, operands[0].shape()));
  }
  static std::optional<Tensor> backward(const Tensor& y, size_t /*table*/, const Tensor& dy) {
    return apply(Op::scatter, {dy, operand_of(y, 1)}, with_axis(operand_of(y).shape(), 0, node_of(y).integers[0]));
  }
  static void compute(const Arguments& in, Values& result) {
    for_each_index(result.shape, [&](const Index& index) {
      result.at(index) = in[0].at(place_in(in[0], index, in[1], in.node.integers[0]));
    });
  }
};

/// (values, indices) {axis, the table's shape...}: adds the values into a table of zeros.
struct Scatter {
  static constexpr auto kName = "scatter";
  static constexpr size_t kOperands = 2;

  static void infer(Node& node, Operands operands) {
    need(node.integers.size() > 1 && is_real(operands[0].type()), "it needs an axis, a shape and real values");
    node.type = operands[0].type();
    node.shape.assign(node.integers.begin() + 1, node.integers.end());
    need(picked_shape(node.shape, operands[1], axis_at(node, 0, node.shape)) == operands[0].shape(),
         "the values do not fit the table and the indices");
  }
  static std::optional<Tensor> backward(const Tensor& y, size_t /*values*/, const Tensor& dy) {
    return apply(Op::gather, {dy, operand_of(y, 1)}, {node_of(y).integers[0]});
  }
  static void compute(const Arguments& in, Values& result) {
    for_each_index(in[0].shape, [&](const Index& index) {
      result.at(place_in(result, index, in[1], in.node.integers[0])) += in[0].at(index);
    });
  }
};

}  // namespace

constinit const Primitive kGather = describe<Gather>();
constinit const Primitive kScatter = describe<Scatter>();

}  // namespace manyfit::graph::primitives
