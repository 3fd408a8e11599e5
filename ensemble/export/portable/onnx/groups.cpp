#include "ensemble/export/portable/onnx/groups.hpp"

#include "ensemble/export/portable/onnx/schema.hpp"
#include "lib/core/vectors.hpp"

namespace manyfit::portable::onnx {
namespace {

/// Of any shape, or a single number.
Message typed_name(const Name& name, Type type, bool is_single = false) {
  Message tensor = Message().integer(type_proto::elem_type, data_type_of(type));
  if (is_single) tensor.message(type_proto::shape, Message());
  return Message()
      .text(value_info_proto::name, name)
      .message(value_info_proto::type, Message().message(type_proto::tensor_type, tensor));
}

/// An output in which no row has a prediction yet.
Name blank_output(GraphWriter& writer, const Port& port, const Name& rows) {
  const Type type = port.value.type();
  const Name blank = writer.constant(
      type == Type::text ? graph::Constant{.numbers = {}, .texts = {""}} : graph::Constant{{blank_number(type)}}, type,
      {});
  if (!port.is_list) return writer.apply("Expand", {blank, rows});
  const Name width = writer.integers({static_cast<int64_t>(width_of(port.value))});
  return writer.apply("Expand", {blank, writer.apply("Concat", {rows, width}, {integer_attribute("axis", 0)})});
}

/// The Loop's body. `of_rows` has each row's group, and `present` the group of each turn.
Nodes turn_of_loop(const PredictionGraph& graph, const Name& prefix, const Name& of_rows, const Name& present) {
  GraphWriter writer(prefix + "t");
  const Name turn = writer.new_name();
  const Name goes_on = writer.new_name();
  Wiring wiring{.prefix = prefix + "p", .group = writer.apply("Gather", {present, turn})};
  const Name places =
      writer.apply("Transpose", {writer.apply("NonZero", {writer.apply("Equal", {of_rows, wiring.group})})});
  const Name rows = writer.apply("Squeeze", {places, writer.integers({1})});
  for (const Port& port : graph.inputs) wiring.inputs.push_back(writer.apply("Gather", {port.name, rows}));
  wiring.outputs = collect<Name>(graph.outputs, [&](const Port& /*port*/) { return writer.new_name(); });
  Nodes nodes = nodes_of(graph, wiring);

  Message& body = writer.graph().append(nodes.graph).text(graph_proto::name, "group");
  body.message(graph_proto::input, typed_name(turn, Type::integer, true));
  body.message(graph_proto::input, typed_name(goes_on, Type::boolean, true));
  body.message(graph_proto::output, typed_name(writer.apply("Identity", {goes_on}), Type::boolean, true));
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    const Type type = graph.outputs[i].value.type();
    const Name so_far = writer.new_name();
    body.message(graph_proto::input, typed_name(so_far, type));
    body.message(graph_proto::output, typed_name(writer.apply("ScatterND", {so_far, places, wiring.outputs[i]}), type));
  }
  nodes.graph = std::move(body);
  return nodes;
}

}  // namespace

Nodes nodes_by_group(const PredictionGraph& routing, const PredictionGraph& graph) {
  const Wiring ports = wiring_of(graph);
  GraphWriter writer(ports.prefix + "g");
  const Name of_rows = writer.new_name();
  const Nodes routed = nodes_of(routing, {ports.prefix + "r", ports.inputs, {of_rows}});
  writer.graph().append(routed.graph);
  const Name is_known = writer.apply("GreaterOrEqual", {of_rows, writer.integers({0})});
  const Name present = writer.apply("Unique", {writer.apply("Compress", {of_rows, is_known})});

  Nodes nodes = turn_of_loop(graph, ports.prefix, of_rows, present);
  std::vector inputs{writer.apply("Size", {present}), writer.constant({{1}}, Type::boolean, {})};
  const Name rows = writer.apply("Shape", {of_rows});
  for (const Port& port : graph.outputs) inputs.push_back(blank_output(writer, port, rows));
  const std::vector<Name> results =
      writer.apply_many("Loop", inputs, {graph_attribute("body", nodes.graph)}, graph.outputs.size());
  for (size_t i = 0; i < results.size(); ++i) writer.apply("Identity", {results[i]}, {}, "", ports.outputs[i]);
  nodes.graph = std::move(writer.graph());
  nodes.uses_ml_domain |= routed.uses_ml_domain;
  return nodes;
}

}  // namespace manyfit::portable::onnx
