// A primitive's one home: its shape rule, its derivative and its reference formula.
#pragma once

#include <array>
#include <string_view>

#include "lib/core/random.hpp"
#include "lib/graph/node.hpp"

namespace manyfit::graph {

using Index = std::array<int64_t, kMaxRank>;

/// A tensor's numbers in row-major order, for a known count of rows.
struct Values {
  Shape shape;
  std::vector<double> numbers{};

  /// The element at a place in a tensor of `rank` axes, to which this one broadcasts.
  size_t position(const Index& index, size_t rank) const {
    size_t found = 0;
    for (size_t axis = rank - shape.size(); const int64_t size : shape) {
      found = found * size + (size == 1 ? 0 : index[axis]);
      ++axis;
    }
    return found;
  }
  double at(const Index& index, size_t rank) const { return numbers[position(index, rank)]; }
  double at(const Index& index) const { return at(index, shape.size()); }
  double& at(const Index& index) { return numbers[position(index, shape.size())]; }
};

/// Calls `visit(index)` for each place in a shape without symbols, in row-major order.
void for_each_index(const Shape& shape, const auto& visit) {
  Index index{};
  for (int64_t left = count_of(shape); left > 0; --left) {
    visit(index);
    for (auto axis = std::ssize(shape) - 1; axis >= 0 && ++index[axis] == shape[axis]; --axis) index[axis] = 0;
  }
}

/// What the leaves of a graph stand for.
struct Leaves {
  std::array<double, kFacts> facts{1};  ///< by Fact
  Random random{};
  std::function<std::vector<double>(const Variable&)> values_of{};
};

/// All that a reference formula may read.
struct Arguments {
  const Node& node;
  std::vector<const Values*> operands;
  const Leaves& leaves;

  const Values& operator[](size_t index) const { return *operands[index]; }
};

constexpr size_t kAnyOperands = SIZE_MAX;

struct Primitive {
  std::string_view name;
  size_t operands;
  /// Gives the node its type and shape. It trusts no attribute, and refuses with a clause.
  void (*infer)(Node& node, Operands operands);
  /// The gradient by one real operand of `y`, given the gradient by `y`. None stands for zero.
  std::optional<Tensor> (*backward)(const Tensor& y, size_t operand, const Tensor& dy);
  /// Fills a result that has its shape, and zeros. It is plain and slow: engines are tested against it.
  void (*compute)(const Arguments& in, Values& result);
};

/// From a struct with the same names. One that passes on no gradient leaves out `backward`.
template <class Rules>
constexpr Primitive describe() {
  Primitive primitive{Rules::kName, Rules::kOperands, Rules::infer, nullptr, Rules::compute};
  if constexpr (requires { Rules::backward; }) primitive.backward = Rules::backward;
  return primitive;
}

namespace primitives {
extern const Primitive kVariable, kConstant, kFact, kArange, kRandom;
extern const Primitive kFunction, kCast;
extern const Primitive kStopGradient, kCotangent, kWithGradient;
extern const Primitive kReshape, kBroadcast, kTranspose, kSlice, kConcatenate;
extern const Primitive kWindows, kOverlapAdd;
extern const Primitive kGather, kScatter;
extern const Primitive kSum, kMax, kDot;

void need(bool holds, std::string_view clause);
/// The attribute at `index`, as one of this shape's axes.
size_t axis_at(const Node& node, size_t index, const Shape& shape);
}  // namespace primitives

const Primitive& primitive_of(Op op);
size_t operand_count(const Node& node);
functions::Domain domain_of(Function function);

}  // namespace manyfit::graph
