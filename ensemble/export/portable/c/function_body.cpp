#include "ensemble/export/portable/c/function_body.hpp"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "ensemble/export/portable/c/helpers.hpp"
#include "ensemble/export/portable/c/spelling.hpp"
#include "lib/nn/composites.hpp"
#include "lib/program/lowering/view.hpp"

namespace manyfit::portable::c {
namespace {

using graph::Node;
using graph::Op;
using graph::Shape;
using graph::View;

/// {0}, {1} and {2} are the operands, and {3} is the suffix of math.h's functions.
std::string pattern_of(const Tensor& y) {
  const Node& node = node_of(y);
  const bool of_truths = y.type() == Type::boolean;
  const bool may_be_nan =
      graph::is_real(y.type()) && node.operands.size() > 1 && node_of(operand_of(y, 1)).op != Op::constant;
  if (node.op == Op::cast) return fmt::format("({}){{0}}", type_name(y.type()));
  switch (node.function) {
    case Function::sigmoid: return "(1 / (1 + exp{3}(-{0})))";
    case Function::add: return "({0} + {1})";
    case Function::subtract: return "({0} - {1})";
    case Function::multiply: return "({0} * {1})";
    case Function::divide: return "({0} / {1})";
    case Function::power: return "pow{3}({0}, {1})";
    case Function::maximum:
      return of_truths    ? "({0} || {1})"
             : may_be_nan ? "({0} < {1} || isnan({1}) ? {1} : {0})"
                          : "({0} < {1} ? {1} : {0})";
    case Function::minimum:
      return of_truths    ? "({0} && {1})"
             : may_be_nan ? "({0} > {1} || isnan({1}) ? {1} : {0})"
                          : "({0} > {1} ? {1} : {0})";
    case Function::less: return "({0} < {1})";
    case Function::equal: return node.operands[0] != node.operands[1] ? "({0} == {1})" : "(isnan((double){0}) == 0)";
    case Function::where: return "({0} ? {1} : {2})";
    default: return std::string(node.name()) + "{3}({0})";  // math.h has the same name for it
  }
}

bool is_elementwise(const Node& node) { return node.op == Op::function || node.op == Op::cast; }

/// Whether an operand could be written out within the statement that reads it, and be computed only once.
bool can_absorb(const Tensor& reader, const Tensor& operand) {
  const Node& node = node_of(reader);
  const bool repeats = (node.is(Function::maximum) || node.is(Function::minimum)) && reader.type() != Type::boolean;
  return node.op == Op::concatenate || node.op == Op::sum || node.is(kSumOverMembers) ||
         (is_elementwise(node) && !repeats && reader.shape() == operand.shape());
}

class Translator {
 public:
  Translator(const PredictionGraph& graph, const std::vector<std::string>& inputs,
             const std::vector<std::string>& outputs, std::string prefix)
      : graph_(graph), prefix_(std::move(prefix)) {
    for (size_t i = 0; i < inputs.size(); ++i)
      views_[id_of(graph.inputs[i].value)] = port_view(graph.inputs[i], inputs[i]);

    std::unordered_map<int, size_t> reads;
    for (const Tensor& y : graph.operations()) {
      for (size_t i = 0; i < node_of(y).operands.size(); ++i) {
        const Tensor x = operand_of(y, i);
        reads[id_of(x)] +=
            can_absorb(y, x) && (graph.members_of(x) == graph.members_of(y) || node_of(y).is(kSumOverMembers)) ? 1 : 2;
      }
    }
    for (const Port& port : graph.outputs) ++reads[id_of(port.value)];

    // Compilers bound how deeply an expression may nest.
    constexpr int kDeepest = 16;
    std::unordered_map<int, int> depths;
    for (const Tensor& y : graph.operations()) {
      int depth = 1;
      for (const int operand : node_of(y).operands) depth = std::max(depth, depths[operand] + 1);
      const bool is_absorbed = is_elementwise(node_of(y)) && reads[id_of(y)] == 1 && depth < kDeepest;
      is_absorbed ? void(depths[id_of(y)] = depth) : void(views_[id_of(y)] = compute(y));
    }

    for (size_t i = 0; i < outputs.size(); ++i)
      assign(port_view(graph.outputs[i], outputs[i]), graph.outputs[i].value, graph.outputs[i].value);
    body_.code = code_of(statements_);
  }

  FunctionBody& result() { return body_; }

 private:
  struct Array {
    std::string name;
    bool is_scalar = false;
  };

  View new_array(Array array, const Shape& shape) {
    arrays_.push_back(std::move(array));
    return {static_cast<int>(arrays_.size() - 1), 0, graph::dense_strides(shape)};
  }
  View port_view(const Port& port, const std::string& spelling) {
    return new_array({spelling, !port.is_list}, port.value.shape());
  }

  /// Statements that depend on a member wait for the loop that their sum opens.
  void add(const Tensor& scope, Statement statement) {
    (graph_.members_of(scope) > 0 ? of_members_ : statements_).push_back(std::move(statement));
  }

  void define(const Helper& helper) {
    if (helper.calls != nullptr) define(*helper.calls);
    if (!helpers_.insert(helper.name).second) return;
    for (const char c : helper.source) c == '@' ? body_.helpers += prefix_ : body_.helpers += c;
  }

  std::string call(const Helper& helper, const auto&... arguments) {
    define(helper);
    return fmt::format("{}_{}({})", prefix_, helper.name, fmt::join({fmt::to_string(arguments)...}, ", "));
  }

  /// A table is added when a statement first reads it.
  const View& view_of(const Tensor& x) {
    if (const auto known = views_.find(id_of(x)); known != views_.end()) return known->second;
    const bool is_of_members = graph_.members_of(x) > 0;
    const std::string name = fmt::format("{}_{}{}", prefix_, is_of_members ? "weights" : "table", body_.tables.size());
    body_.tables.push_back({name, x});
    return views_[id_of(x)] = new_array(
               {name + (graph_.groups_of(x) > 0 ? "[group]" : "") + (is_of_members ? "[member]" : "")}, x.shape());
  }

  // Statements stand in a loop for each axis that is longer than 1. That of axis k counts with ik. There is one row.

  std::string at(const View& view, const Shape& loops, const std::string& further = "") {
    const Array& array = arrays_[view.buffer];
    used_.insert(array.name);
    if (array.is_scalar) return array.name;
    std::vector<std::string> terms;
    if (view.start != 0) terms.push_back(std::to_string(view.start));
    for (size_t axis = 0; axis < loops.size(); ++axis) {
      const int64_t stride = loops[axis] > 1 ? view.strides[axis] : 0;
      if (stride != 0) terms.push_back(stride == 1 ? fmt::format("i{}", axis) : fmt::format("i{} * {}", axis, stride));
    }
    if (!further.empty()) terms.push_back(further);
    return fmt::format("{}[{}]", array.name, terms.empty() ? "0" : fmt::format("{}", fmt::join(terms, " + ")));
  }

  std::string element(const Tensor& x, const Shape& loops) {
    const Node& node = node_of(x);
    if (node.op == Op::constant && node.constant->numbers.size() == 1) {
      const std::string number = literal(node.constant->numbers[0], node.type);
      return number.starts_with('-') ? "(" + number + ")" : number;
    }
    if (!views_.contains(id_of(x)) && !graph_.is_table(x)) return expression(x);
    return at(aligned(view_of(x), x.shape().size(), loops.size()), loops);
  }

  std::string expression(const Tensor& y) {
    std::string operands[3];
    for (size_t i = 0; i < node_of(y).operands.size(); ++i) operands[i] = element(operand_of(y, i), y.shape());
    return fmt::format(fmt::runtime(pattern_of(y)), operands[0], operands[1], operands[2],
                       y.type() == Type::real ? "f" : "");
  }

  /// An axis of greater `depth` has its loop further in.
  void for_each(const Shape& loops, const Tensor& scope, const std::string& statement,
                const graph::Strides& depth = {}) {
    graph::Integers order = graph::axes_in(loops, {});
    std::ranges::stable_sort(order, {}, [&](int64_t axis) { return depth[axis]; });
    std::string line;
    for (const int64_t axis : order) {
      if (loops[axis] > 1) line += fmt::format("for (int i{0} = 0; i{0} < {1}; ++i{0}) ", axis, loops[axis]);
    }
    add(scope, {line + statement, std::exchange(used_, {})});
  }

  void assign(const View& to, const Tensor& from, const Tensor& scope, std::string_view how = "=") {
    for_each(from.shape(), scope, fmt::format("{} {} {};", at(to, from.shape()), how, element(from, from.shape())));
  }

  View declare(const Tensor& like, const Shape& shape, bool zeroed = false) {
    const std::string name = fmt::format("v{}", variables_++);
    add(like, {.declares = LocalArray{name, like.type(), graph::count_of(shape), zeroed}});
    return new_array({name}, shape);
  }

  /// In row-major order, for `reader`.
  View copy_of(const Tensor& x, const Tensor& reader) {
    const View dense = declare(reader, x.shape());
    assign(dense, x, reader);
    return dense;
  }

  View compute(const Tensor& y) {
    const Node& node = node_of(y);
    const Tensor x = operand_of(y);
    if (is_view(node)) {
      if (const std::optional<View> through = view_through(node, view_of(x), x.shape())) return *through;
      return *view_through(node, copy_of(x, y), x.shape());
    }
    const bool adds = node.op == Op::sum || node.op == Op::dot || node.op == Op::scatter ||
                      node.op == Op::overlap_add || node.is(kSumOverMembers);
    const View result = declare(y, y.shape(), adds);
    const auto set = [&](const std::string& value) {
      for_each(y.shape(), y, fmt::format("{} = {};", at(result, y.shape()), value));
    };
    switch (node.op) {
      case Op::sum: assign(result, x, y, "+="); break;
      case Op::max: take_largest(result, y); break;
      case Op::dot: multiply(result, y); break;
      case Op::concatenate: assign_parts(result, y); break;
      case Op::overlap_add: assign(windows_of(result, node.integers, x.shape()), x, y, "+="); break;
      case Op::gather: set(entry(view_of(x), x.shape(), y, y.shape())); break;
      case Op::scatter:
        for_each(x.shape(), y, fmt::format("{} += {};", entry(result, y.shape(), y, x.shape()), element(x, x.shape())));
        break;
      case Op::composite:
        node.is(kFind) ? set(found(y)) : has_helper(node) ? recur(result, y) : sum_members(result, x);
        break;
      default: set(expression(y));
    }
    return result;
  }

  void take_largest(const View& result, const Tensor& y) {
    const Tensor x = operand_of(y);
    for_each(y.shape(), y, fmt::format("{} = {};", at(result, y.shape()), element(x, y.shape())));
    for_each(
        x.shape(), y,
        fmt::format("if ({1} > {0} || isnan((double){1})) {0} = {1};", at(result, x.shape()), element(x, x.shape())));
  }

  /// The innermost loop runs along the result and has no sum across it, so compilers vectorise it without -ffast-math.
  /// The sums come just outside, and so find that line of the result in the cache.
  void multiply(const View& result, const Tensor& y) {
    const Tensor a = operand_of(y);
    const Tensor b = operand_of(y, 1);
    const Shape loops = graph::broadcast_shapes(a.shape(), b.shape());
    graph::Strides depth{};
    for (size_t axis = 0; axis < loops.size(); ++axis)
      depth[axis] = result.strides[axis] == 0 ? 1 : result.strides[axis] == 1 ? 2 : 0;
    const std::string statement =
        fmt::format("{} += {} * {};", at(result, loops), element(a, loops), element(b, loops));
    for_each(loops, y, statement, depth);
  }

  /// One call for each sequence.
  void recur(const View& result, const Tensor& y) {
    const Node& node = node_of(y);
    const Shape sequences(y.shape().begin(), y.shape().end() - 2);
    const size_t first_state = node.is(graph::composites::kLstm) ? 4 : 5;
    std::vector<View> operands;
    for (size_t i = 0; i < node.operands.size(); ++i) {
      const Tensor x = operand_of(y, i);
      const View& view = view_of(x);
      operands.push_back(view.strides == graph::dense_strides(x.shape()) ? view : copy_of(x, y));
    }
    std::string arrays;
    for (size_t i = 0; i < operands.size(); ++i)
      arrays += fmt::format("&{}, ", at(operands[i], i == 0 || i >= first_state ? sequences : Shape()));
    const Shape x = operand_of(y).shape();
    for_each(sequences, y,
             call(node.is(graph::composites::kLstm) ? kLstm : kGru, arrays + "&" + at(result, sequences),
                  x[sequences.size()], x.back(), width_of(y), node.integers[0] != 0 ? 1 : 0) +
                 ";");
  }

  void assign_parts(View to, const Tensor& y) {
    const int64_t axis = node_of(y).integers[0];
    for (size_t i = 0; i < node_of(y).operands.size(); ++i) {
      assign(to, operand_of(y, i), y);
      to.start += operand_of(y, i).shape()[axis] * to.strides[axis];
    }
  }

  /// The element of a table that the indices of a gather or scatter name.
  std::string entry(View table, const Shape& shape, const Tensor& y, const Shape& loops) {
    const int64_t axis = node_of(y).integers[0];
    const int64_t stride = std::exchange(table.strides[axis], 0);
    if (stride == 0) return at(table, loops);
    const std::string index = call(kEntry, element(operand_of(y, 1), loops), shape[axis]);
    return at(table, loops, stride == 1 ? index : fmt::format("{} * {}", index, stride));
  }

  std::string found(const Tensor& y) {
    const std::string cell = element(operand_of(y), y.shape());
    Tensor keys = operand_of(y, 1);
    Tensor answers = operand_of(y, 2);
    if (keys.type() == Type::text) {
      // No C string can equal a key that holds a NUL, and cut short there it might shadow another.
      graph::Constant kept;
      for (size_t i = 0; const std::string& text : node_of(keys).constant->texts) {
        const double answer = node_of(answers).constant->numbers[i++];
        if (text.find('\0') != std::string::npos) continue;
        kept.texts.push_back(text);
        kept.numbers.push_back(answer);
      }
      answers = constants(y, std::move(kept.numbers), Type::integer);
      keys = constant(nodes_of(y), {.numbers = {}, .texts = kept.texts}, answers.shape(), Type::text);
    }
    const std::string table = arrays_[view_of(keys).buffer].name;
    const int listed = view_of(answers).buffer;
    return call(keys.type() == Type::text ? kFindText : kFindNumber, cell, table, arrays_[listed].name, width_of(keys),
                element(operand_of(y, 3), y.shape()));
  }

  void sum_members(const View& result, const Tensor& x) {
    assign(result, x, x, "+=");
    add_loop(fmt::format("for (int member = 0; member < {}; ++member)", graph_.members_of(x)),
             std::exchange(of_members_, {}), statements_);
  }

  const PredictionGraph& graph_;
  std::string prefix_;
  FunctionBody body_;
  std::vector<Statement> statements_;
  std::vector<Statement> of_members_;
  std::set<std::string> used_;  ///< the arrays in the statement that is being written
  std::vector<Array> arrays_;
  std::unordered_map<int, View> views_;  ///< by node
  std::set<std::string_view> helpers_;
  size_t variables_ = 0;
};

}  // namespace

FunctionBody body_of(const PredictionGraph& graph, const std::vector<std::string>& inputs,
                     const std::vector<std::string>& outputs, const std::string& prefix) {
  return std::move(Translator(graph, inputs, outputs, prefix).result());
}

bool has_helper(const Node& composite) {
  return composite.type == Type::real &&
         (composite.is(graph::composites::kLstm) || composite.is(graph::composites::kGru));
}

}  // namespace manyfit::portable::c
