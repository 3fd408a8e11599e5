#include "lib/graph/print.hpp"

#include <fmt/ranges.h>

#include "lib/core/vectors.hpp"
#include "lib/graph/rewrite.hpp"

namespace manyfit::graph {
namespace {

std::string signature_of(const Node& node) {
  return (node.type == Type::real ? "" : name_of(node.type) + " ") + to_text(node.shape);
}

/// Those that the result's shape does not tell.
std::string attributes_of(const Node& node) {
  if (node.op == Op::reshape || node.op == Op::broadcast || node.op == Op::cast || node.op == Op::arange) return "";
  if (node.op == Op::random) return fmt::format("stream {}", node.integers[0]);
  if (node.op == Op::scatter) return fmt::format("; {}", node.integers[0]);
  std::string text;
  if (!node.integers.empty()) text += fmt::format("; {}", fmt::join(node.integers, ", "));
  if (!node.numbers.empty()) text += fmt::format("; {:g}", fmt::join(node.numbers, ", "));
  return text;
}

/// For a leaf that needs no line of its own.
std::string spelling_of(const Node& node) {
  if (node.op == Op::variable) return node.variable->name;
  if (node.op == Op::fact) return "$" + name_of(static_cast<Fact>(node.integers[0]));
  const bool is_number = node.op == Op::constant && node.constant->numbers.size() == 1;
  return is_number ? fmt::format("{:g}", node.constant->numbers[0]) : "";
}

}  // namespace

Names names_of(Type /*tag*/) { return kNames<"boolean", "integer", "real", "float64", "text">; }
Names names_of(Role /*tag*/) { return kNames<"input", "parameter", "state">; }
Names names_of(Fact /*tag*/) { return kNames<"rows", "step", "dropout", "loss_scale", "training">; }

std::string to_text(const Computation& computation) {
  std::string text;
  std::vector<std::string> names(computation.nodes->size());
  for (const Tensor& each : computation.variables) {
    const Node& node = node_of(each);
    names[id_of(each)] = node.variable->name;
    text += fmt::format("{} {}: {}\n", name_of(node.variable->role), node.variable->name, signature_of(node));
  }
  for (int lines = 0; const int id : needed_by(computation.results())) {
    const Node& node = (*computation.nodes)[id];
    if (names[id] = spelling_of(node); !names[id].empty()) continue;
    names[id] = fmt::format("%{}", lines++);
    const auto operands = collect<std::string>(node.operands, [&](int operand) { return names[operand]; });
    text += fmt::format("{} = {}({}{}): {}\n", names[id], node.name(), fmt::join(operands, ", "), attributes_of(node),
                        signature_of(node));
  }
  if (computation.output) text += fmt::format("output {}\n", names[id_of(*computation.output)]);
  if (computation.loss) text += fmt::format("loss {}\n", names[id_of(*computation.loss)]);
  for (const auto& [state, value] : computation.updates)
    text += fmt::format("update {} to {}\n", names[id_of(state)], names[id_of(value)]);
  for (const auto& [name, value] : computation.records)
    text += fmt::format("record {} as {}\n", names[id_of(value)], name);
  return text;
}

}  // namespace manyfit::graph
