#include "ensemble/export/portable/c/function_body.hpp"

#include <set>
#include <unordered_map>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "ensemble/export/portable/c/helpers.hpp"
#include "ensemble/export/portable/c/spelling.hpp"
#include "lib/core/vectors.hpp"

namespace manyfit::portable::c {
namespace {

/// An element-wise operation. {0}, {1} and {2} are its operands, {3} its type, and {4} the suffix of math.h's
/// functions.
std::string_view pattern_of(Op op) {
  static const std::unordered_map<Op, std::string_view> kPatterns{{Op::cast, "({3}){0}"},
                                                                  {Op::negate, "(-{0})"},
                                                                  {Op::exp, "exp{4}({0})"},
                                                                  {Op::log, "log{4}({0})"},
                                                                  {Op::sqrt, "sqrt{4}({0})"},
                                                                  {Op::erf, "erf{4}({0})"},
                                                                  {Op::sin, "sin{4}({0})"},
                                                                  {Op::cos, "cos{4}({0})"},
                                                                  {Op::tanh, "tanh{4}({0})"},
                                                                  {Op::nearbyint, "round{4}({0})"},
                                                                  {Op::is_nan, "(isnan({0}) != 0)"},
                                                                  {Op::add, "({0} + {1})"},
                                                                  {Op::subtract, "({0} - {1})"},
                                                                  {Op::multiply, "({0} * {1})"},
                                                                  {Op::divide, "({0} / {1})"},
                                                                  {Op::at_least, "({0} < {1} ? {1} : {0})"},
                                                                  {Op::at_most, "({0} > {1} ? {1} : {0})"},
                                                                  {Op::less, "({0} < {1})"},
                                                                  {Op::less_or_equal, "({0} <= {1})"},
                                                                  {Op::equal, "({0} == {1})"},
                                                                  {Op::either, "({0} || {1})"},
                                                                  {Op::select, "({0} ? {1} : {2})"}};
  return kPatterns.at(op);
}

/// Whether an operand could be written out within the statement that reads it, and be computed only once.
bool can_absorb(const Node& reader, const Node& operand) {
  if (reader.op == Op::sum_over_members) return true;
  if (reader.members != operand.members || reader.op == Op::at_least || reader.op == Op::at_most) return false;
  return reader.op == Op::join || (is_elementwise(reader.op) && reader.width == operand.width);
}

std::string shifted(const std::string& index, size_t by) {
  if (by == 0) return index;
  return index == "0" ? std::to_string(by) : fmt::format("{} + {}", by, index);
}

class Translator {
 public:
  Translator(const Graph& graph, const std::vector<std::string>& inputs, const std::vector<std::string>& outputs,
             std::string prefix)
      : prefix_(std::move(prefix)) {
    for (size_t i = 0; i < inputs.size(); ++i)
      (graph.inputs[i].is_list ? arrays_ : scalars_)[&*graph.inputs[i].value] = inputs[i];

    const std::vector<const Node*> nodes = graph.nodes();
    std::unordered_map<const Node*, size_t> reads;
    for (const Node* node : nodes) {
      for (const Value& operand : node->operands) reads[&*operand] += can_absorb(*node, *operand) ? 1 : 2;
    }
    for (const Port& port : graph.outputs) ++reads[&*port.value];
    for (const Node* node : nodes) {
      const bool is_expression = is_elementwise(node->op) || node->op == Op::pick || node->op == Op::find;
      if (!node->operands.empty() && (!is_expression || reads[node] > 1)) compute(*node);
    }

    for (size_t i = 0; i < outputs.size(); ++i) {
      const Node& result = *graph.outputs[i].value;
      graph.outputs[i].is_list ? assign(outputs[i], 0, result, result)
                               : add_line(result, fmt::format("{} = {};", outputs[i], element(result, "0")));
    }
  }

  FunctionBody& result() { return body_; }

 private:
  /// Statements that depend on a member wait for the loop that their sum opens.
  void add_line(const Node& scope, const std::string& line) {
    (scope.members > 0 ? member_lines_ += "    " : body_.statements += "  ") += line + "\n";
  }

  std::string call(const Helper& helper, const auto&... arguments) {
    const std::string name = fmt::format("{}_{}", prefix_, helper.name);
    if (helpers_.insert(helper.name).second) {
      std::string source(helper.source);
      body_.helpers += source.replace(source.find('@'), 1, name);
    }
    return fmt::format("{}({})", name, fmt::join({fmt::to_string(arguments)...}, ", "));
  }

  /// Constants and weights become tables when a statement first reads them.
  const std::string& array(const Node& node) {
    if (!arrays_.contains(&node)) {
      const bool weights = node.op == Op::weights;
      const std::string name = fmt::format("{}_{}{}", prefix_, weights ? "weights" : "table", body_.tables.size());
      body_.tables.push_back({name, &node});
      arrays_[&node] = weights ? name + "[member]" : name;
    }
    return arrays_[&node];
  }

  const std::string& array(Value constants) { return array(*body_.owned.emplace_back(std::move(constants))); }

  std::string element(const Node& node, const std::string& index) {
    const std::string own = node.width == 1 ? "0" : index;
    if (scalars_.contains(&node)) return scalars_[&node];
    if (node.op == Op::constant && node.width == 1) {
      const std::string number = literal(node.numbers[0], node.type);
      return number.starts_with('-') ? "(" + number + ")" : number;
    }
    return arrays_.contains(&node) || node.operands.empty() ? fmt::format("{}[{}]", array(node), own)
                                                            : expression(node, own);
  }

  std::string expression(const Node& node, const std::string& index) {
    if (node.op == Op::find) return found(node);
    if (node.op == Op::pick) {
      if (node.is_slice() || node.operand(0).width == 1)
        return element(node.operand(0), shifted(index, node.places[0]));
      const Value places(std::vector<double>(node.places.begin(), node.places.end()));
      return element(node.operand(0), fmt::format("{}[{}]", array(cast(places, Type::integer)), index));
    }
    std::string operands[3];
    for (size_t i = 0; i < node.operands.size(); ++i) operands[i] = element(node.operand(i), index);
    return fmt::format(fmt::runtime(pattern_of(node.op)), operands[0], operands[1], operands[2], type_name(node.type),
                       node.type == Type::float32 ? "f" : "");
  }

  std::string found(const Node& node) {
    const std::string cell = element(node.operand(0), "0");
    const std::string otherwise = element(node.operand(3), "0");
    const Node& keys = node.operand(1);
    if (keys.type != Type::text) {
      const std::string table = array(keys);
      return call(kFindNumber, cell, table, array(node.operand(2)), keys.width, otherwise);
    }
    // No C string can equal a key that holds a NUL, and cut short there it might shadow another.
    std::vector<std::string> strings;
    std::vector<double> answers;
    for (size_t i = 0; i < keys.width; ++i) {
      if (keys.texts[i].find('\0') != std::string::npos) continue;
      strings.push_back(keys.texts[i]);
      answers.push_back(node.operand(2).numbers[i]);
    }
    const std::string table = array(texts(strings));
    return call(kFindText, cell, table, array(cast(Value(answers), Type::integer)), strings.size(), otherwise);
  }

  /// `statement` gets the index of each element in turn.
  void for_each(size_t width, const Node& scope, const std::function<std::string(const std::string&)>& statement) {
    add_line(scope,
             width == 1 ? statement("0") : fmt::format("for (int i = 0; i < {}; ++i) {}", width, statement("i")));
  }

  void assign(const std::string& to, size_t first, const Node& from, const Node& scope, std::string_view how = "=") {
    for_each(from.width, scope, [&](const std::string& i) {
      return fmt::format("{}[{}] {} {};", to, shifted(i, first), how, element(from, i));
    });
  }

  void compute(const Node& node) {
    const std::string y = fmt::format("v{}", variables_++);
    const bool is_sum = node.op == Op::sum || node.op == Op::sum_over_members;
    add_line(node, fmt::format("{} {}[{}]{};", type_name(node.type), y, node.width, is_sum ? " = {0}" : ""));
    body_.stack_bytes += node.width * (node.type == Type::float32 || node.type == Type::truth ? 4 : 8);
    fill(y, node);
    arrays_[&node] = y;
  }

  void fill(const std::string& y, const Node& node) {
    const Node& x = node.operand(0);
    const auto by_helper = [&](const Helper& helper, auto... sizes) {
      const auto operands = collect<std::string>(node.operands, [&](const Value& operand) { return array(*operand); });
      add_line(node, call(helper, fmt::join(operands, ", "), y, sizes...) + ";");
    };
    switch (node.op) {
      case Op::argmax: return by_helper(kArgmax, x.width / node.run, node.run);
      case Op::softmax: return by_helper(kSoftmax, x.width / node.run, node.run);
      case Op::sort: return by_helper(kSort, x.width / node.run, node.run);
      case Op::normalize: return by_helper(kNormalize, x.width);
      case Op::dense: return by_helper(kDense, x.width, node.width);
      case Op::waves: return by_helper(kWaves, x.width, node.operand(3).shape[1], node.operand(3).shape[2]);
      case Op::join: return assign_parts(y, node, "=");
      case Op::sum_over_members: return sum_members(y, node);
      case Op::sum:
        return for_each(x.width, node, [&](const std::string& i) {
          return fmt::format("{}[{} / {}] += {};", y, i, node.run, element(x, i));
        });
      case Op::fetch:
        return for_each(node.width, node, [&](const std::string& i) {
          const std::string entry = element(node.operand(1), node.run == 1 ? i : fmt::format("{} / {}", i, node.run));
          const std::string within = node.run == 1 ? "" : fmt::format(" * {1} + {0} % {1}", i, node.run);
          return fmt::format("{}[{}] = {}[{}{}];", y, i, array(x), entry, within);
        });
      default:
        return for_each(node.width, node,
                        [&](const std::string& i) { return fmt::format("{}[{}] = {};", y, i, expression(node, i)); });
    }
  }

  void assign_parts(const std::string& y, const Node& node, std::string_view how) {
    for (size_t first = 0; const Value& part : node.operands) {
      assign(y, first, *part, node.op == Op::join ? node : *part, how);
      first += part->width;
    }
  }

  void sum_members(const std::string& y, const Node& node) {
    assign_parts(y, node, "+=");
    body_.statements += fmt::format("  for (int member = 0; member < {}; ++member) {{\n{}  }}\n",
                                    node.operand(0).members, member_lines_);
    member_lines_.clear();
  }

  std::string prefix_;
  FunctionBody body_;
  std::string member_lines_;
  std::unordered_map<const Node*, std::string> arrays_;
  std::unordered_map<const Node*, std::string> scalars_;
  std::set<std::string_view> helpers_;
  size_t variables_ = 0;
};

}  // namespace

FunctionBody body_of(const Graph& graph, const std::vector<std::string>& inputs,
                     const std::vector<std::string>& outputs, const std::string& prefix) {
  return std::move(Translator(graph, inputs, outputs, prefix).result());
}

}  // namespace manyfit::portable::c
