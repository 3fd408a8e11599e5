// The primitives without operands.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "lib/graph/primitives/primitive.hpp"

namespace manyfit::graph::primitives {
namespace {

struct Leaf {
  static constexpr size_t kOperands = 0;
};

/// An input, a parameter or a state.
struct Named : Leaf {
  static constexpr auto kName = "variable";
  static void infer(Node& node, Operands /*none*/) {
    node.type = node.variable->type;
    node.shape = node.variable->shape;
  }
  static void compute(const Arguments& in, Values& result) { result.numbers = in.leaves.values_of(*in.node.variable); }
};

/// It comes with its type and shape.
struct Known : Leaf {
  static constexpr auto kName = "constant";
  static void infer(Node& node, Operands /*none*/) {
    check_limits(node.shape);
    const auto& [numbers, texts] = *node.constant;
    need(row_axes(node.shape) == 0, "a constant cannot have rows");
    need(count_of(node.shape) == (node.type == Type::text ? std::ssize(texts) : std::ssize(numbers)),
         "the count of its values does not fit its shape");
    const auto is_whole = [](double number) { return std::isfinite(number) && number == std::floor(number); };
    const auto is_truth = [](double number) { return number == 0 || number == 1; };
    need(node.type != Type::integer || std::ranges::all_of(numbers, is_whole), "an integer must be a whole number");
    need(node.type != Type::boolean || std::ranges::all_of(numbers, is_truth), "a boolean must be 0 or 1");
  }
  static void compute(const Arguments& in, Values& result) { result.numbers = in.node.constant->numbers; }
};

/// {the Fact}
struct OfBatch : Leaf {
  static constexpr auto kName = "fact";
  static void infer(Node& node, Operands /*none*/) {
    need(node.integers.size() == 1 && node.integers[0] >= 0 && node.integers[0] < kFacts, "there is no such fact");
    const auto which = static_cast<Fact>(node.integers[0]);
    node.type = which == Fact::training ? Type::boolean : which <= Fact::step ? Type::integer : Type::real;
  }
  static void compute(const Arguments& in, Values& result) { result.numbers[0] = in.leaves.facts[in.node.integers[0]]; }
};

/// {count}: 0, 1, 2, ...
struct Arange : Leaf {
  static constexpr auto kName = "arange";
  static void infer(Node& node, Operands /*none*/) {
    need(node.integers.size() == 1 && node.integers[0] <= kMaxInteger, "it counts up to 2^24 at most");
    node.type = Type::integer;
    node.shape = node.integers;
  }
  static void compute(const Arguments& /*in*/, Values& result) {
    std::iota(result.numbers.begin(), result.numbers.end(), 0);
  }
};

/// {stream, shape...}: from 0 up to 1, by the seed, the member, the step, the stream and the place in the batch.
struct Uniform : Leaf {
  static constexpr auto kName = "random";
  static void infer(Node& node, Operands /*none*/) {
    need(!node.integers.empty() && node.integers[0] >= 0 && node.integers[0] < Random::kParts, "it lacks a stream");
    node.shape.assign(node.integers.begin() + 1, node.integers.end());
    need(row_axes(node.shape) == 0 || has_rows_first(node.shape), "only the first axis may be the rows");
  }
  static void compute(const Arguments& in, Values& result) {
    const auto step = static_cast<uint64_t>(in.leaves.facts[static_cast<size_t>(Fact::step)]);
    const StepDraws draws(in.leaves.random, step, static_cast<uint32_t>(in.node.integers[0]));
    for (uint32_t place = 0; double& number : result.numbers) number = draws.uniform(place++);
  }
};

}  // namespace

constinit const Primitive kVariable = describe<Named>();
constinit const Primitive kConstant = describe<Known>();
constinit const Primitive kFact = describe<OfBatch>();
constinit const Primitive kArange = describe<Arange>();
constinit const Primitive kRandom = describe<Uniform>();

}  // namespace manyfit::graph::primitives
