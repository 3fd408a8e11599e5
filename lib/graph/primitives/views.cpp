// The primitives that rearrange elements without looking at them.
#include <algorithm>

#include "lib/core/fail.hpp"
#include "lib/core/vectors.hpp"
#include "lib/graph/axes.hpp"
#include "lib/graph/primitives/primitive.hpp"

namespace manyfit::graph::primitives {
namespace {

struct View {
  static constexpr size_t kOperands = 1;
};

/// {shape...}
struct Reshape : View {
  static constexpr auto kName = "reshape";

  /// How many values lie before, between and after the axes that are the rows.
  static Integers stretches(const Shape& shape) {
    Integers counts{1};
    for (const int64_t size : shape) size == kRows ? counts.push_back(1) : void(counts.back() *= size);
    return counts;
  }

  static void infer(Node& node, Operands operands) {
    node.type = operands[0].type();
    node.shape = node.integers;
    check_limits(node.shape);
    if (stretches(node.shape) == stretches(operands[0].shape())) return;
    const bool has_rows = row_axes(node.shape) + row_axes(operands[0].shape()) > 0;
    refuse("{} must have as many values{}", to_text(node.shape),
           has_rows ? " on each side of the rows, which stay an axis of their own: -1 is kRows" : "");
  }
  static std::optional<Tensor> backward(const Tensor& y, size_t /*only*/, const Tensor& dy) {
    return reshape(dy, operand_of(y).shape());
  }
  static void compute(const Arguments& in, Values& result) { result.numbers = in[0].numbers; }
};

/// {shape...}, of the operand's rank.
struct Broadcast : View {
  static constexpr auto kName = "broadcast";

  static void infer(Node& node, Operands operands) {
    node.type = operands[0].type();
    node.shape = node.integers;
    const auto fits = [](int64_t from, int64_t to) { return from == to || from == 1; };
    if (!std::ranges::equal(operands[0].shape(), node.shape, fits))
      refuse("only axes of 1 can be repeated to fill {}", to_text(node.shape));
  }
  static std::optional<Tensor> backward(const Tensor& y, size_t /*only*/, const Tensor& dy) {
    return sum_to(dy, operand_of(y).shape());
  }
  static void compute(const Arguments& in, Values& result) {
    for_each_index(result.shape, [&](const Index& index) { result.at(index) = in[0].at(index); });
  }
};

/// {the operand's axis for each of the result's}
struct Transpose : View {
  static constexpr auto kName = "transpose";

  static void infer(Node& node, Operands operands) {
    const Shape& shape = operands[0].shape();
    need(node.integers.size() == shape.size() && std::ranges::is_permutation(node.integers, axes_in(shape, {})),
         "the order must name each axis once");
    node.type = operands[0].type();
    node.shape = collect<int64_t>(node.integers, [&](int64_t axis) { return shape[axis]; });
  }
  static std::optional<Tensor> backward(const Tensor& y, size_t /*only*/, const Tensor& dy) {
    return transpose(dy, inverse_of(node_of(y).integers));
  }
  static void compute(const Arguments& in, Values& result) {
    Index source{};
    for_each_index(result.shape, [&](const Index& index) {
      for (size_t axis = 0; const int64_t own : in.node.integers) source[own] = index[axis++];
      result.at(index) = in[0].at(source);
    });
  }
};

/// {axis, start, stop}. All slices of a tensor have one derivative, which gradient.cpp joins from theirs.
struct Slice : View {
  static constexpr auto kName = "slice";

  static void infer(Node& node, Operands operands) {
    need(node.integers.size() == 3, "it needs an axis, a start and a stop");
    node.type = operands[0].type();
    node.shape = operands[0].shape();
    int64_t& size = node.shape[axis_at(node, 0, node.shape)];
    const int64_t start = node.integers[1];
    const int64_t stop = node.integers[2];
    need(size != kRows, "the rows cannot be sliced, since their count varies. `take` can pick some");
    if (start < 0 || start >= stop || stop > size)
      refuse("{} up to {} is not a part of an axis of {}", start, stop, size);
    size = stop - start;
  }
  static void compute(const Arguments& in, Values& result) {
    for_each_index(result.shape, [&](const Index& index) {
      Index source = index;
      source[in.node.integers[0]] += in.node.integers[1];
      result.at(index) = in[0].at(source);
    });
  }
};

/// {axis}
struct Concatenate {
  static constexpr auto kName = "concatenate";
  static constexpr size_t kOperands = kAnyOperands;

  static void infer(Node& node, Operands parts) {
    need(!parts.empty() && node.integers.size() == 1, "it needs parts and an axis");
    node.type = parts[0].type();
    node.shape = parts[0].shape();
    const size_t axis = axis_at(node, 0, node.shape);
    node.shape[axis] = 0;
    for (const Tensor& part : parts) {
      need(part.shape().size() == node.shape.size() &&
               without_axes(part.shape(), node.integers) == without_axes(node.shape, node.integers),
           "their other axes must be equal");
      need(part.type() == node.type, "their types differ");
      need(part.shape()[axis] != kRows, "the rows cannot be joined, since their count varies");
      node.shape[axis] += part.shape()[axis];
      check_limits(node.shape);
    }
  }
  static std::optional<Tensor> backward(const Tensor& y, size_t operand, const Tensor& dy) {
    const Node& node = node_of(y);
    const auto size_of = [&](size_t part) { return (*Nodes::of(y))[node.operands[part]].shape[node.integers[0]]; };
    int64_t start = 0;
    for (size_t part = 0; part < operand; ++part) start += size_of(part);
    return slice(dy, static_cast<int>(node.integers[0]), start, start + size_of(operand));
  }
  static void compute(const Arguments& in, Values& result) {
    const int64_t axis = in.node.integers[0];
    for (int64_t start = 0; const Values* part : in.operands) {
      for_each_index(part->shape, [&](const Index& index) {
        Index place = index;
        place[axis] += start;
        result.at(place) = part->at(index);
      });
      start += part->shape[axis];
    }
  }
};

}  // namespace

constinit const Primitive kReshape = describe<Reshape>();
constinit const Primitive kBroadcast = describe<Broadcast>();
constinit const Primitive kTranspose = describe<Transpose>();
constinit const Primitive kSlice = describe<Slice>();
constinit const Primitive kConcatenate = describe<Concatenate>();

}  // namespace manyfit::graph::primitives
