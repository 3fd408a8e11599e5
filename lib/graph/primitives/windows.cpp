// The two primitives of a sliding window, each the other's derivative. Convolutions and pooling are made of them.
#include <algorithm>

#include "lib/core/fail.hpp"
#include "lib/graph/axes.hpp"
#include "lib/graph/primitives/primitive.hpp"

namespace manyfit::graph::primitives {
namespace {

/// The attributes of both. Tap k of window p is element p * stride + k * dilation.
struct Sliding {
  int64_t axis, stride, dilation;
  int64_t size;  ///< of the axis that only the result has: the taps, or the elements

  explicit Sliding(const Integers& own) : axis(own[0]), stride(own[1]), dilation(own[2]), size(own[3]) {}

  static Sliding checked(const Node& node, const Shape& shape) {
    need(node.integers.size() == 4, "it needs an axis, a stride, a dilation and a size");
    need(shape[axis_at(node, 0, shape)] != kRows, "a window cannot slide over the rows, since their count varies");
    for (size_t i = 1; i < 4; ++i)
      need(node.integers[i] > 0 && node.integers[i] <= kMaxInteger, "strides, dilations and sizes go from 1 to 2^24");
    return Sliding(node.integers);
  }

  int64_t positions(int64_t length, int64_t taps) const {
    need(taps > 0 && taps <= kMaxInteger, "a window has from 1 to 2^24 taps");
    const int64_t span = (taps - 1) * dilation + 1;
    if (span > length) refuse("a window that spans {} does not fit in an axis of {}", span, length);
    return (length - span) / stride + 1;
  }

  /// The element that lies under an index of the windows.
  Index element(Index index) const {
    index[axis] = index[axis] * stride + index[axis + 1] * dilation;
    std::shift_left(index.begin() + axis + 1, index.end(), 1);
    return index;
  }
};

/// {axis, stride, dilation, taps}: the axis becomes [positions, taps].
struct Windows {
  static constexpr auto kName = "windows";
  static constexpr size_t kOperands = 1;

  static void infer(Node& node, Operands operands) {
    const Shape& shape = operands[0].shape();
    const Sliding own = Sliding::checked(node, shape);
    node.type = operands[0].type();
    node.shape = with_axis(shape, own.axis + 1, own.size);
    node.shape[own.axis] = own.positions(shape[own.axis], own.size);
  }
  static std::optional<Tensor> backward(const Tensor& y, size_t /*only*/, const Tensor& dy) {
    const Sliding own(node_of(y).integers);
    return apply(Op::overlap_add, {dy}, {own.axis, own.stride, own.dilation, operand_of(y).shape()[own.axis]});
  }
  static void compute(const Arguments& in, Values& result) {
    const Sliding own(in.node.integers);
    for_each_index(result.shape, [&](const Index& index) { result.at(index) = in[0].at(own.element(index)); });
  }
};

/// {axis, stride, dilation, length}: adds each tap to its element, in an axis of zeros.
struct OverlapAdd {
  static constexpr auto kName = "overlap_add";
  static constexpr size_t kOperands = 1;

  static void infer(Node& node, Operands operands) {
    const Shape& shape = operands[0].shape();
    const Sliding own = Sliding::checked(node, shape);
    need(own.axis + 1 < std::ssize(shape) && is_real(operands[0].type()),
         "it needs real windows, with an axis of taps");
    need(own.positions(own.size, shape[own.axis + 1]) == shape[own.axis], "the windows do not fill the length");
    node.type = operands[0].type();
    node.shape = without_axes(shape, {own.axis + 1});
    node.shape[own.axis] = own.size;
  }
  static std::optional<Tensor> backward(const Tensor& y, size_t /*only*/, const Tensor& dy) {
    const Sliding own(node_of(y).integers);
    return apply(Op::windows, {dy}, {own.axis, own.stride, own.dilation, operand_of(y).shape()[own.axis + 1]});
  }
  static void compute(const Arguments& in, Values& result) {
    const Sliding own(in.node.integers);
    for_each_index(in[0].shape, [&](const Index& index) { result.at(own.element(index)) += in[0].at(index); });
  }
};

}  // namespace

constinit const Primitive kWindows = describe<Windows>();
constinit const Primitive kOverlapAdd = describe<OverlapAdd>();

}  // namespace manyfit::graph::primitives
