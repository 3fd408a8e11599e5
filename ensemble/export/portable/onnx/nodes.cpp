#include "ensemble/export/portable/onnx/nodes.hpp"

#include <algorithm>
#include <bit>
#include <unordered_map>

#include "ensemble/export/portable/onnx/schema.hpp"
#include "lib/core/vectors.hpp"

namespace manyfit::portable::onnx {
namespace {

using Name = std::string;
using Integers = std::vector<int64_t>;

Integers integers_of(const auto& numbers) { return {numbers.begin(), numbers.end()}; }

Message attribute(const char* name, int type) {
  return Message().text(attribute_proto::name, name).integer(attribute_proto::type, type);
}

Message integer_attribute(const char* name, int64_t value) {
  return attribute(name, attribute_proto::is_int).integer(attribute_proto::i, value);
}

Message integers_attribute(const char* name, const Integers& values) {
  Message all = attribute(name, attribute_proto::is_ints);
  for (const int64_t value : values) all.integer(attribute_proto::ints, value);
  return all;
}

Message texts_attribute(const char* name, const std::vector<std::string>& texts) {
  Message all = attribute(name, attribute_proto::is_strings);
  for (const std::string& text : texts) all.text(attribute_proto::strings, text);
  return all;
}

/// The operators' default attributes are the constants of lib/math. Mish is left out: ONNX Runtime computes it through
/// Softplus, which is slower than our formula.
const char* operator_of(Activation activation) {
  switch (activation) {
    case Activation::relu: return "Relu";
    case Activation::leaky_relu: return "LeakyRelu";
    case Activation::sigmoid: return "Sigmoid";
    case Activation::gelu: return "Gelu";
    case Activation::selu: return "Selu";
    default: return nullptr;
  }
}

/// For those that take a node's operands as they are.
const char* operator_of(Op op) {
  static const std::unordered_map<Op, const char*> kOperators{{Op::negate, "Neg"},
                                                              {Op::exp, "Exp"},
                                                              {Op::log, "Log"},
                                                              {Op::sqrt, "Sqrt"},
                                                              {Op::erf, "Erf"},
                                                              {Op::sin, "Sin"},
                                                              {Op::cos, "Cos"},
                                                              {Op::tanh, "Tanh"},
                                                              {Op::nearbyint, "Round"},
                                                              {Op::add, "Add"},
                                                              {Op::subtract, "Sub"},
                                                              {Op::multiply, "Mul"},
                                                              {Op::divide, "Div"},
                                                              {Op::at_least, "Max"},
                                                              {Op::at_most, "Min"},
                                                              {Op::less, "Less"},
                                                              {Op::less_or_equal, "LessOrEqual"},
                                                              {Op::equal, "Equal"},
                                                              {Op::either, "Or"},
                                                              {Op::select, "Where"}};
  return kOperators.at(op);
}

class Translator {
 public:
  explicit Translator(const Graph& graph) {
    const auto begins_alike = [&](const Port& port) { return port.name.starts_with(prefix_); };
    while (std::ranges::any_of(graph.inputs, begins_alike) || std::ranges::any_of(graph.outputs, begins_alike))
      prefix_ += '_';

    for (const Port& port : graph.inputs)
      names_[&*port.value] = port.is_list ? port.name : apply("Unsqueeze", {port.name, integers({1})});
    for (const Node* node : graph.nodes()) {
      if (!node->operands.empty()) names_[node] = translate(*node);
    }
    for (const Port& port : graph.outputs) {
      const Name& value = name_of(*port.value);
      port.is_list ? add_node("Identity", {value}, {port.name})
                   : add_node("Squeeze", {value, integers({1})}, {port.name});
    }
  }

  Nodes& result() { return nodes_; }

 private:
  Name new_name() { return prefix_ + std::to_string(count_++); }

  void add_node(const char* op, const std::vector<Name>& inputs, const std::vector<Name>& outputs,
                const std::vector<Message>& attributes = {}, const char* domain = "") {
    Message node;
    // Runtimes name the nodes that they fuse after these, and some refuse two of one name.
    node.text(node_proto::name, new_name()).text(node_proto::op_type, op).text(node_proto::domain, domain);
    for (const Name& input : inputs) node.text(node_proto::input, input);
    for (const Name& output : outputs) node.text(node_proto::output, output);
    for (const Message& attribute : attributes) node.message(node_proto::attribute, attribute);
    nodes_.graph.message(graph_proto::node, node);
  }

  Name apply(const char* op, const std::vector<Name>& inputs, const std::vector<Message>& attributes = {},
             const char* domain = "") {
    Name output = new_name();
    add_node(op, inputs, {output}, attributes, domain);
    return output;
  }

  static Message tensor(const Name& name, Type type, const Integers& shape) {
    Message head;
    head.text(tensor_proto::name, name).integer(tensor_proto::data_type, data_type_of(type));
    for (const int64_t size : shape) head.integer(tensor_proto::dims, size);
    return head;
  }

  Name constant(const Node& node, const Integers& shape) {
    Name name = new_name();
    Message whole = tensor(name, node.type, shape);
    for (const std::string& text : node.texts) whole.text(tensor_proto::string_data, text);
    std::string bytes;
    for (const double number : node.numbers) append_as(node.type, number, bytes);
    if (node.type != Type::text) whole.text(tensor_proto::raw_data, bytes);
    nodes_.graph.message(graph_proto::initializer, whole);
    return name;
  }

  Name integers(const Integers& values) {
    return constant(*cast(Value(std::vector<double>(values.begin(), values.end())), Type::integer),
                    {std::ssize(values)});
  }

  Name weights(const Node& node) {
    Integers shape = integers_of(node.shape);
    if (shape.size() == 1) shape.insert(shape.begin(), 1);  // for all rows
    shape.insert(shape.begin(), static_cast<int64_t>(node.members));
    Name name = new_name();
    nodes_.weights.push_back({tensor(name, node.type, shape), &node});
    return name;
  }

  /// Constants and weights are added when an operator first reads them.
  const Name& name_of(const Node& node) {
    if (!names_.contains(&node))
      names_[&node] = node.op == Op::weights ? weights(node) : constant(node, {static_cast<int64_t>(node.width)});
    return names_[&node];
  }

  Name operand(const Node& node, size_t index = 0) { return name_of(node.operand(index)); }

  std::vector<Name> operands(const Node& node) {
    return collect<Name>(node.operands, [&](const Value& each) { return name_of(*each); });
  }

  /// Keeps the axes of the members and the rows, which 0 stands for.
  Name reshaped(const Name& x, const Node& like, Integers last_axes) {
    last_axes.insert(last_axes.begin(), like.members > 0 ? 2 : 1, 0);
    return apply("Reshape", {x, integers(last_axes)});
  }
  Name flattened(const Name& x, const Node& node) { return reshaped(x, node, {static_cast<int64_t>(node.width)}); }

  Name for_each_member(const Node& x, size_t members) {
    if (x.members == members) return name_of(x);
    return apply("Expand", {name_of(x), integers({static_cast<int64_t>(members), 1, 1})});
  }

  Name converted(const Name& x, Type type) { return apply("Cast", {x}, {integer_attribute("to", data_type_of(type))}); }

  Name concatenated(const std::vector<Name>& parts) {
    return parts.size() == 1 ? parts[0] : apply("Concat", parts, {integer_attribute("axis", -1)});
  }

  Name translate(const Node& node) {
    switch (node.op) {
      case Op::cast: return converted(operand(node), node.type);
      case Op::is_nan: return apply("Not", {apply("Equal", {operand(node), operand(node)})});  // tract lacks IsNaN
      case Op::activate: return apply(operator_of(node.activation), operands(node));
      case Op::at_least:
      case Op::at_most: return bounded(node);
      case Op::nearbyint: return rounded(node);
      case Op::pick: return picked(node);
      case Op::join: return joined(node);
      case Op::find: return node.operand(1).type == Type::text ? found_text(node) : found_number(node);
      case Op::fetch: return fetched(node);
      case Op::sum:
      case Op::argmax:
      case Op::softmax: return by_runs(node);
      case Op::sort: return sorted(node);
      case Op::normalize: return normalized(node);
      case Op::dense: return apply("Add", {apply("MatMul", {operand(node, 0), operand(node, 1)}), operand(node, 2)});
      case Op::waves: return waves(node);
      case Op::sum_over_members: return summed(node);
      default: return apply(operator_of(node.op), operands(node));
    }
  }

  /// Clip is the faster, but takes only one constant bound.
  Name bounded(const Node& node) {
    const Node& bound = node.operand(1);
    if (bound.op != Op::constant || bound.width > 1) return apply(operator_of(node.op), operands(node));
    const Name scalar = constant(bound, {});
    return apply("Clip", node.op == Op::at_least ? std::vector{operand(node), scalar}
                                                 : std::vector{operand(node), Name(), scalar});
  }

  /// tract's Round takes no float64. Halves go away from zero here, which does not matter to a date's phase.
  Name rounded(const Node& node) {
    if (node.type != Type::float64) return apply(operator_of(node.op), operands(node));
    const auto number = [&](double value) { return constant(*Value(value), {1}); };
    const Name half = apply("Where", {apply("Less", {operand(node), number(0)}), number(-0.5), number(0.5)});
    return converted(converted(apply("Add", {operand(node), half}), Type::integer), node.type);
  }

  Name picked(const Node& node) {
    const Integers places = integers_of(node.places);
    if (!node.is_slice()) return apply("Gather", {operand(node), integers(places)}, {integer_attribute("axis", -1)});
    return apply("Slice", {operand(node), integers({places.front()}), integers({places.back() + 1}), integers({-1})});
  }

  Name joined(const Node& node) {
    return concatenated(
        collect<Name>(node.operands, [&](const Value& part) { return for_each_member(*part, node.members); }));
  }

  // Both stand in for LabelEncoder, which tract lacks.

  Name found_text(const Node& node) {
    nodes_.uses_ml_domain = true;
    return apply("CategoryMapper", {operand(node)},
                 {texts_attribute("cats_strings", node.operand(1).texts),
                  integers_attribute("cats_int64s", integers_of(node.operand(2).numbers)),
                  integer_attribute("default_int64", static_cast<int64_t>(node.operand(3).numbers[0]))},
                 kMlDomain);
  }

  /// A binary search, in lists whose last entry is repeated up to a power of two.
  Name found_number(const Node& node) {
    const size_t count = std::max<size_t>(2, std::bit_ceil(node.operand(1).width));
    const auto padded = [&](Node list) {
      list.numbers.resize(count, double{list.numbers.back()});
      return constant(list, {static_cast<int64_t>(count)});
    };
    const Name keys = padded(node.operand(1));
    Name place = integers({0});
    for (auto step = static_cast<int64_t>(count / 2); step > 0; step /= 2) {
      const Name further = apply("Add", {place, integers({step})});
      place = apply("Where", {apply("LessOrEqual", {apply("Gather", {keys, further}), operand(node)}), further, place});
    }
    const Name is_known = apply("Equal", {apply("Gather", {keys, place}), operand(node)});
    return apply("Where", {is_known, apply("Gather", {padded(node.operand(2)), place}), operand(node, 3)});
  }

  Name fetched(const Node& node) {
    if (node.members == 0) return apply("Gather", operands(node));
    return flattened(apply("Gather", operands(node), {integer_attribute("axis", 1)}), node);
  }

  Name by_runs(const Node& node) {
    const auto run = static_cast<int64_t>(node.run);
    const auto runs = static_cast<int64_t>(node.operand(0).width) / run;
    const Name x = runs == 1 ? operand(node) : reshaped(operand(node), node, {runs, run});
    // On zero rows, ONNX Runtime 1.28 and earlier do not reduce an axis that is counted from the end.
    const int64_t axis = (node.members > 0 ? 2 : 1) + (runs == 1 ? 0 : 1);
    const Name y = node.op == Op::sum      ? apply("ReduceSum", {x, integers({axis})})
                   : node.op == Op::argmax ? apply("ArgMax", {x}, {integer_attribute("axis", axis)})
                                           : apply("Softmax", {x});
    return runs == 1 ? y : flattened(y, node);
  }

  /// By exchanging neighbours, since ONNX Runtime's TopK crashes on zero rows.
  Name sorted(const Node& node) {
    Name x = operand(node);
    for (size_t round = 0; round < node.run; ++round) {
      Integers partners;
      std::vector<double> takes_lower;
      for (size_t i = 0; i < node.width; ++i) {
        const size_t place = i % node.run;
        const bool is_left = place % 2 == round % 2;
        const size_t partner = is_left ? i + (place + 1 < node.run ? 1 : 0) : i - (place > 0 ? 1 : 0);
        partners.push_back(static_cast<int64_t>(partner));
        takes_lower.push_back(is_left ? 1 : 0);
      }
      const Name other = apply("Gather", {x, integers(partners)}, {integer_attribute("axis", -1)});
      const Name mask = constant(*cast(Value(takes_lower), Type::truth), {std::ssize(partners)});
      x = apply("Where", {mask, apply("Min", {x, other}), apply("Max", {x, other})});
    }
    return x;
  }

  Name normalized(const Node& node) {
    if (node.width == 1) return apply("Sub", {operand(node), operand(node)});  // ONNX Runtime 1.23 refuses that width
    const Value ones = cast(Value(std::vector<double>(node.width, 1)), node.type);
    return apply("LayerNormalization", {operand(node), constant(*ones, {static_cast<int64_t>(node.width)})});
  }

  /// Works on [members, numbers, waves, rows]: one MatMul mixes each number's own waves, and the innermost axis is
  /// long.
  Name waves(const Node& node) {
    const auto transposed = [&](const Name& x) {
      return apply("Transpose", {x}, {integers_attribute("perm", {0, 2, 1})});
    };
    const Name x = apply("Unsqueeze", {transposed(for_each_member(node.operand(0), node.members)), integers({2})});
    const Name angles = apply("Add", {apply("Mul", {x, operand(node, 1)}), operand(node, 2)});
    const Name mixed = apply("MatMul", {operand(node, 3), apply("Cos", {angles})});
    return transposed(apply("Reshape", {mixed, integers({0, static_cast<int64_t>(node.width), -1})}));
  }

  Name summed(const Node& node) {
    return concatenated(collect<Name>(operands(node), [&](const Name& part) {
      return apply("ReduceSum", {part, integers({0})}, {integer_attribute("keepdims", 0)});
    }));
  }

  Nodes nodes_;
  std::unordered_map<const Node*, Name> names_;
  Name prefix_ = "_";  ///< of the names that are not the user's
  size_t count_ = 0;
};

}  // namespace

Nodes nodes_of(const Graph& graph) { return std::move(Translator(graph).result()); }

bool has_operator(Activation activation) { return operator_of(activation) != nullptr; }

void append_as(Type type, double value, std::string& bytes) {
  if (type == Type::float32) return append_bytes(bytes, static_cast<float>(value));
  if (type == Type::truth) return append_bytes(bytes, static_cast<uint8_t>(value));
  if (type == Type::integer) return append_bytes(bytes, static_cast<int64_t>(value));
  append_bytes(bytes, value);
}

}  // namespace manyfit::portable::onnx
