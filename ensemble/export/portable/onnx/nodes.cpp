#include "ensemble/export/portable/onnx/nodes.hpp"

#include <algorithm>
#include <bit>
#include <unordered_map>

#include "ensemble/export/portable/onnx/layers.hpp"
#include "ensemble/export/portable/onnx/schema.hpp"
#include "lib/core/vectors.hpp"
#include "lib/nn/composites.hpp"

namespace manyfit::portable::onnx {
namespace {

namespace composites = graph::composites;
using graph::kRows;
using graph::Node;
using graph::Op;
using graph::Shape;

static_assert(kRows == -1, "Reshape infers such an axis");

/// For the functions and composites that take a node's operands as they are. The activations' default attributes are
/// the constants of lib/math. Mish is left out: ONNX Runtime computes it through Softplus, which is slower than our
/// formula.
const char* operator_of(const Node& node) {
  static const std::unordered_map<std::string_view, const char*> kOperators{
      {"exp", "Exp"},         {"log", "Log"},
      {"sqrt", "Sqrt"},       {"sin", "Sin"},
      {"cos", "Cos"},         {"tanh", "Tanh"},
      {"sigmoid", "Sigmoid"}, {"erf", "Erf"},
      {"floor", "Floor"},     {"add", "Add"},
      {"subtract", "Sub"},    {"multiply", "Mul"},
      {"divide", "Div"},      {"power", "Pow"},
      {"maximum", "Max"},     {"minimum", "Min"},
      {"less", "Less"},       {"equal", "Equal"},
      {"where", "Where"},     {"matmul", "MatMul"},
      {"relu", "Relu"},       {"leaky-relu", "LeakyRelu"},
      {"gelu", "Gelu"},       {"selu", "Selu"}};
  const auto found = kOperators.find(node.name());
  return found == kOperators.end() ? nullptr : found->second;
}

bool is_negation(const Tensor& y) {
  if (!node_of(y).is(Function::equal)) return false;
  const Node& other = node_of(operand_of(y, 1));
  return other.type == Type::boolean && other.constant && other.shape.empty() && other.constant->numbers[0] == 0;
}

Name free_prefix(const PredictionGraph& graph) {
  Name prefix = "_";
  const auto begins_alike = [&](const Port& port) { return port.name.starts_with(prefix); };
  while (std::ranges::any_of(graph.inputs, begins_alike) || std::ranges::any_of(graph.outputs, begins_alike))
    prefix += '_';
  return prefix;
}

class Translator : GraphWriter {
 public:
  Translator(const PredictionGraph& graph, const Wiring& wiring)
      : GraphWriter(wiring.prefix), graph_(graph), wiring_(wiring) {
    for (auto name = wiring.inputs.begin(); const Port& port : graph.inputs) {
      names_[{id_of(port.value), port.value.shape()}] =
          port.is_list ? *name : apply("Unsqueeze", {*name, integers({1})});
      ++name;
    }
    for (const Tensor& y : graph.operations()) {
      if (node_of(y).op != Op::reshape) names_[{id_of(y), y.shape()}] = translate(y);
    }
    for (auto name = wiring.outputs.begin(); const Port& port : graph.outputs) {
      port.is_list ? apply("Identity", {name_of(port.value)}, {}, "", *name++)
                   : apply("Squeeze", {name_of(port.value), integers({1})}, {}, "", *name++);
    }
  }

  Nodes result() {
    nodes_.graph = std::move(GraphWriter::graph());
    return std::move(nodes_);
  }

 private:
  /// How many axes come before a tensor's own.
  int64_t lead(const Tensor& x) const { return graph_.members_of(x) > 0 ? 1 : 0; }
  Shape with_members(const Tensor& x, const Shape& shape) const {
    return lead(x) > 0 ? graph::with_axis(shape, 0, static_cast<int64_t>(graph_.members_of(x))) : shape;
  }
  Integers axes_of(const Tensor& y) const {
    return collect<int64_t>(node_of(y).integers, [&](int64_t axis) { return axis + lead(y); });
  }

  /// Tables and reshapes are added when an operator first reads them, in the shape that it wants.
  Name name_of(Tensor x, const Shape& shape) {
    while (node_of(x).op == Op::reshape) x = operand_of(x);
    Name& name = names_[{id_of(x), shape}];
    if (!name.empty()) return name;
    const auto other = names_.lower_bound({id_of(x), {}});
    for (auto entry = other; entry != names_.end() && entry->first.first == id_of(x); ++entry) {
      if (!entry->second.empty()) return name = apply("Reshape", {entry->second, integers(with_members(x, shape))});
    }
    if (const auto groups = static_cast<int64_t>(graph_.groups_of(x)); groups > 0) {
      const Name of_all = new_name();
      nodes_.weights.push_back({tensor_head(of_all, x.type(), graph::with_axis(with_members(x, shape), 0, groups)), x});
      return name = apply("Gather", {of_all, wiring_.group});
    }
    if (lead(x) == 0)
      return name = constant(x.type() == Type::text ? *node_of(x).constant : graph::Constant{graph_.numbers_of(x)},
                             x.type(), shape);
    name = new_name();
    nodes_.weights.push_back({tensor_head(name, x.type(), with_members(x, shape)), x});
    return name;
  }
  Name name_of(const Tensor& x) { return name_of(x, x.shape()); }

  /// Ready to broadcast: the members' axis must come before all of the result's.
  std::vector<Name> operands(const Tensor& y) {
    return collect<Name>(indices(node_of(y).operands.size()), [&](size_t i) {
      const Tensor x = operand_of(y, i);
      return name_of(x, graph::padded_to(lead(x) > 0 ? y.shape().size() : 0, x.shape()));
    });
  }

  /// Repeated to fill `shape`, and for the members of `like`.
  Name expanded(const Name& x, const Shape& own, const Tensor& like, Shape shape) {
    const auto rows = std::ranges::find(shape, kRows);
    const bool gains_rows = rows != shape.end() && graph::row_axes(own) == 0;
    const auto before = rows - shape.begin() + lead(like);
    std::ranges::replace(shape, kRows, 1);
    shape = with_members(like, shape);
    if (!gains_rows) return apply("Expand", {x, integers(shape)});
    const Name count = apply("Gather", {apply("Shape", {wiring_.inputs[0]}), integers({0})});
    Integers is_rows(shape.size());
    is_rows[before] = 1;
    shape[before] = 0;
    return apply("Expand", {x, apply("Add", {integers(shape), apply("Mul", {integers(is_rows), count})})});
  }
  Name expanded(const Tensor& x, const Tensor& like, const Shape& shape) {
    return x.shape() == shape && lead(x) == lead(like) ? name_of(x) : expanded(name_of(x), x.shape(), like, shape);
  }

  Name converted(const Name& x, Type type) { return apply("Cast", {x}, {integer_attribute("to", data_type_of(type))}); }

  Name translate(const Tensor& y) {
    const Node& node = node_of(y);
    const Tensor x = operand_of(y);
    const Integers& own = node.integers;
    switch (node.op) {
      case Op::function: return elementwise(y);
      case Op::cast: return converted(name_of(x), y.type());
      case Op::broadcast: return expanded(x, y, y.shape());
      case Op::transpose:
        return apply("Transpose", {name_of(x)},
                     {integers_attribute("perm", lead(y) > 0 ? graph::with_axis(axes_of(y), 0, 0) : own)});
      case Op::slice:
        return apply("Slice", {name_of(x), integers({own[1]}), integers({own[2]}), integers({own[0] + lead(y)})});
      case Op::windows:
        return apply("Gather", {name_of(x), elements_under(own, y.shape())},
                     {integer_attribute("axis", own[0] + lead(y))});
      case Op::overlap_add: return overlapped(y);
      case Op::concatenate: return concatenated(y);
      case Op::gather: return gathered(y);
      case Op::scatter: return scattered(y);
      // On zero rows, ONNX Runtime 1.28 and earlier do not reduce an axis that is counted from the end.
      case Op::sum: return apply("ReduceSum", {name_of(x), integers(axes_of(y))});
      case Op::max: return apply("ReduceMax", {name_of(x), integers(axes_of(y))});
      case Op::dot: return apply("ReduceSum", {apply("Mul", operands(y)), integers(axes_of(y))});
      default: break;
    }
    if (is_layer(node)) return layer(y);
    if (node.is(kFind)) return x.type() == Type::text ? found_text(y) : found_number(y);
    if (node.is(kSumOverMembers))
      return apply("ReduceSum", {name_of(x), integers({0})}, {integer_attribute("keepdims", 0)});
    if (node.is(composites::kSoftmax))
      return apply("Softmax", {name_of(x)}, {integer_attribute("axis", axes_of(y)[0])});
    return node.is(composites::kLayerNorm) ? normalized(x) : apply(operator_of(node), operands(y));
  }

  Name elementwise(const Tensor& y) {
    const Node& node = node_of(y);
    const Tensor last = operand_of(y, node.operands.size() - 1);
    const bool is_floor = node.is(Function::maximum);
    const bool bounds = is_floor || node.is(Function::minimum);
    // Clip is the faster, but takes only one constant bound.
    if (bounds && graph::is_real(y.type()) && node_of(last).op == Op::constant && last.shape().empty()) {
      const Name x = name_of(operand_of(y));
      return apply("Clip", is_floor ? std::vector{x, name_of(last)} : std::vector{x, Name(), name_of(last)});
    }
    if (is_negation(y)) return apply("Not", {name_of(operand_of(y))});
    std::vector<Name> inputs = operands(y);
    if (last.type() != Type::boolean) return apply(operator_of(node), inputs);
    if (bounds) return apply(is_floor ? "Or" : "And", inputs);
    // Runtimes neither compare truth values nor choose among them.
    for (Name& input : std::span(inputs).last(2)) input = converted(input, Type::integer);
    return converted(apply(operator_of(node), inputs), Type::boolean);
  }

  Name concatenated(const Tensor& y) {
    const auto parts = collect<Name>(indices(node_of(y).operands.size()),
                                     [&](size_t i) { return expanded(operand_of(y, i), y, operand_of(y, i).shape()); });
    return apply("Concat", parts, {integer_attribute("axis", axes_of(y)[0])});
  }

  /// [positions, taps]: the element under each tap of windows with this shape.
  Name elements_under(const Integers& sliding, const Shape& windows) {
    const int64_t axis = sliding[0];
    const auto multiples = [&](int64_t step, const Shape& shape) {
      return constant({collect<double>(indices(shape[0]), [&](size_t i) { return i * step; })}, Type::integer, shape);
    };
    return apply("Add", {multiples(sliding[1], {windows[axis], 1}), multiples(sliding[2], {windows[axis + 1]})});
  }

  Name overlapped(const Tensor& y) {
    const Tensor windows = operand_of(y);
    const Integers& sliding = node_of(y).integers;
    const int64_t axis = sliding[0];
    Shape flat = y.shape();
    flat[axis] = windows.shape()[axis] * windows.shape()[axis + 1];
    Shape along(flat.size(), 1);
    along[axis] = flat[axis];
    const Name elements = apply("Reshape", {elements_under(sliding, windows.shape()), integers(along)});
    return added_into_zeros(y, y.shape(), axis, expanded(elements, along, y, flat), name_of(windows, flat));
  }

  Name added_into_zeros(const Tensor& like, const Shape& shape, int64_t axis, const Name& places, const Name& values) {
    return apply("ScatterElements", {expanded(constant({{0}}, like.type(), {}), {}, like, shape), places, values},
                 {integer_attribute("axis", axis + lead(like)), text_attribute("reduction", "add")});
  }

  Name layer(const Tensor& y) {
    Layer own{y,
              std::max<int64_t>(static_cast<int64_t>(graph_.members_of(y)), 1),
              {},
              lead(operand_of(y)) == 0 && can_share_input(node_of(y))};
    for (size_t i = 0; i < node_of(y).operands.size(); ++i) {
      const Tensor x = operand_of(y, i);
      own.operands.push_back(i == 0 && own.shares_input ? name_of(x) : expanded(x, y, x.shape()));
    }
    return apply("Reshape", {write_layer(*this, own), integers(with_members(y, y.shape()))});
  }

  Name within(const Tensor& indices, const Shape& shape, int64_t entries) {
    const auto is_within = [&](double index) { return index >= 0 && index < static_cast<double>(entries); };
    if (node_of(indices).constant && std::ranges::all_of(node_of(indices).constant->numbers, is_within))
      return name_of(indices, shape);
    const auto number = [&](int64_t value) { return constant({{static_cast<double>(value)}}, Type::integer, {}); };
    return apply("Min", {apply("Max", {name_of(indices, shape), number(0)}), number(entries - 1)});
  }

  Name gathered(const Tensor& y) {
    const Tensor table = operand_of(y);
    const Tensor indices = operand_of(y, 1);
    const int64_t axis = node_of(y).integers[0];
    const int64_t entries = table.shape()[axis];
    // Gather is enough where the same indices serve all members, and all of the table beside a few neighbouring axes.
    auto first = axis;
    while (first > 0 && table.shape()[first - 1] == 1) --first;
    const Shape listed(indices.shape().begin() + first, indices.shape().begin() + axis + 1);
    if (lead(indices) == 0 && graph::count_of(listed, 2) == graph::count_of(indices.shape(), 2)) {
      Shape bare = table.shape();
      bare.erase(bare.begin() + first, bare.begin() + axis);
      return apply("Gather", {name_of(table, bare), within(indices, listed, entries)},
                   {integer_attribute("axis", first + lead(y))});
    }
    Shape whole = y.shape();
    whole[axis] = entries;
    return apply(
        "GatherElements",
        {expanded(table, y, whole), expanded(within(indices, indices.shape(), entries), indices.shape(), y, y.shape())},
        {integer_attribute("axis", axis + lead(y))});
  }

  /// Into a table for each place along the other axes, and then those are summed.
  Name scattered(const Tensor& y) {
    const Tensor values = operand_of(y);
    const Tensor indices = operand_of(y, 1);
    const int64_t axis = node_of(y).integers[0];
    Shape whole = values.shape();
    whole[axis] = y.shape()[axis];
    const Name places = expanded(within(indices, indices.shape(), whole[axis]), indices.shape(), y, values.shape());
    const Name tables = added_into_zeros(y, whole, axis, places, expanded(values, y, values.shape()));
    const auto axes =
        collect<int64_t>(graph::repeated_axes(y.shape(), whole), [&](int64_t each) { return each + lead(y); });
    return axes.empty() ? tables : apply("ReduceSum", {tables, integers(axes)});
  }

  // Both stand in for LabelEncoder, which tract lacks.

  Name found_text(const Tensor& y) {
    const auto own = [&](size_t operand) { return *node_of(operand_of(y, operand)).constant; };
    const std::vector<double> answers = own(2).numbers;
    nodes_.uses_ml_domain = true;
    return apply("CategoryMapper", {name_of(operand_of(y))},
                 {texts_attribute("cats_strings", own(1).texts),
                  integers_attribute("cats_int64s", {answers.begin(), answers.end()}),
                  integer_attribute("default_int64", static_cast<int64_t>(own(3).numbers[0]))},
                 kMlDomain);
  }

  /// A binary search, in lists whose last entry is repeated up to a power of two.
  Name found_number(const Tensor& y) {
    const Name x = name_of(operand_of(y));
    const size_t count = std::max<size_t>(2, std::bit_ceil(width_of(operand_of(y, 1))));
    const auto padded = [&](const Tensor& list) {
      std::vector<double> numbers = node_of(list).constant->numbers;
      numbers.resize(count, double{numbers.back()});
      return constant({numbers}, list.type(), {static_cast<int64_t>(count)});
    };
    const Name keys = padded(operand_of(y, 1));
    Name place = integers({0});
    for (auto step = static_cast<int64_t>(count / 2); step > 0; step /= 2) {
      const Name further = apply("Add", {place, integers({step})});
      place = apply("Where", {apply("LessOrEqual", {apply("Gather", {keys, further}), x}), further, place});
    }
    const Name is_known = apply("Equal", {apply("Gather", {keys, place}), x});
    return apply("Where", {is_known, apply("Gather", {padded(operand_of(y, 2)), place}), name_of(operand_of(y, 3))});
  }

  Name normalized(const Tensor& x) {
    const size_t width = width_of(x);
    if (width == 1) return apply("Sub", {name_of(x), name_of(x)});  // ONNX Runtime 1.23 refuses that width
    return apply("LayerNormalization",
                 {name_of(x), constant({std::vector<double>(width, 1)}, x.type(), {x.shape().back()})});
  }

  const PredictionGraph& graph_;
  const Wiring& wiring_;
  Nodes nodes_;
  std::map<std::pair<int, Shape>, Name> names_;  ///< by node, and the shape that it has been given
};

}  // namespace

Wiring wiring_of(const PredictionGraph& graph) {
  return {free_prefix(graph), collect<Name>(graph.inputs, &Port::name), collect<Name>(graph.outputs, &Port::name)};
}

Nodes nodes_of(const PredictionGraph& graph, const Wiring& wiring) { return Translator(graph, wiring).result(); }

bool has_operator(const Node& composite) {
  return operator_of(composite) != nullptr || composite.is(composites::kSoftmax) ||
         composite.is(composites::kLayerNorm) || is_layer(composite);
}

}  // namespace manyfit::portable::onnx
