// The ONNX file around the operators.
#include <algorithm>
#include <climits>

#include "ensemble/export/formats.hpp"
#include "ensemble/export/portable/onnx/groups.hpp"
#include "ensemble/export/portable/onnx/schema.hpp"
#include "ensemble/model/results_json.hpp"
#include "lib/core/fail.hpp"

namespace manyfit {
namespace portable::onnx {
namespace {

constexpr size_t kLargestFile = INT_MAX;  // of any protobuf message

Message value_info(const Port& port, size_t members) {
  Message shape;
  const auto add_axis = [&](int64_t size) {
    shape.message(type_proto::dim, Message().integer(type_proto::dim_value, size));
  };
  if (members > 0) add_axis(static_cast<int64_t>(members));
  shape.message(type_proto::dim, Message().text(type_proto::dim_param, "rows"));
  if (port.is_list) std::ranges::for_each(std::span(port.value.shape()).subspan(1), add_axis);
  Message tensor;
  tensor.integer(type_proto::elem_type, data_type_of(port.value.type())).message(type_proto::shape, shape);
  return Message()
      .text(value_info_proto::name, port.name)
      .message(value_info_proto::type, Message().message(type_proto::tensor_type, tensor))
      .text(value_info_proto::doc_string, port.meaning);
}

/// All but the graph. A Stack has no features.
Message model_head(const Features* features, bool uses_ml_domain) {
  Message model;
  model.integer(model_proto::ir_version, kIrVersion).text(model_proto::producer_name, "manyfit");
  const auto import = [&](const char* domain, int version) {
    model.message(model_proto::opset_import,
                  Message().text(opset_proto::domain, domain).integer(opset_proto::version, version));
  };
  import("", kOpset);
  if (uses_ml_domain) import(kMlDomain, kMlOpset);
  if (features == nullptr || features->task == Task::regression) return model;

  Json classes;
  for (size_t target = 0; target < features->targets.size(); ++target)
    classes[features->target(target).name] = features->classes(target);
  return model.message(model_proto::metadata_props,
                       Message().text(entry_proto::key, "classes").text(entry_proto::value, to_text(classes)));
}

std::vector<Owner> owners_of(const PredictionGraph& graph, const Tensor& table) {
  std::vector<Owner> owners;
  for (size_t group = 0; group < std::max<size_t>(graph.groups_of(table), 1); ++group) {
    for (size_t member = 0; member < std::max<size_t>(graph.members_of(table), 1); ++member)
      owners.push_back({group, member});
  }
  return owners;
}

size_t data_bytes(const PredictionGraph& graph, const Tensor& table) {
  return owners_of(graph, table).size() * graph::count_of(table.shape()) * size_of(table.type());
}

/// What stands before an initializer's data.
std::string initializer_head(const Message& tensor, size_t length) {
  const std::string head = Message(tensor).announce(tensor_proto::raw_data, length).bytes();
  return Message().announce(graph_proto::initializer, head.size() + length).bytes() + head;
}

void write(const PredictionGraph& graph, Nodes nodes, const Features* features, detail::AtomicFile& file) {
  nodes.graph.text(graph_proto::name, "manyfit");
  for (const Port& port : graph.inputs) nodes.graph.message(graph_proto::input, value_info(port, 0));
  for (const Port& port : graph.outputs)
    nodes.graph.message(graph_proto::output, value_info(port, graph.members_of(port.value)));

  size_t graph_bytes = nodes.graph.bytes().size();
  for (const auto& [tensor, table] : nodes.weights)
    graph_bytes += initializer_head(tensor, data_bytes(graph, table)).size() + data_bytes(graph, table);
  const std::string head = model_head(features, nodes.uses_ml_domain).announce(model_proto::graph, graph_bytes).bytes();
  if (head.size() + graph_bytes > kLargestFile) {
    if (features == nullptr) {
      refuse("This stack would take {} as ONNX, whose files end at 2 GiB. Export some of its members at a time.",
             format_bytes(static_cast<double>(graph_bytes)));
    }
    refuse(
        "This model would take {} as ONNX, whose files end at 2 GiB. Train fewer or smaller members, keep fewer of a "
        "sweep's with ⟦keep=greedy⟧, or export .npz, which has no limit.",
        format_bytes(static_cast<double>(graph_bytes)));
  }

  file.write(head);
  file.write(nodes.graph.bytes());
  for (const auto& [tensor, table] : nodes.weights) {
    file.write(initializer_head(tensor, data_bytes(graph, table)));
    for (const Owner owner : owners_of(graph, table))
      file.write(raw_data(graph.numbers_of(table, owner), table.type()));
  }
}

}  // namespace
}  // namespace portable::onnx

void write_onnx(const Export& what, detail::AtomicFile& file) {
  namespace onnx = portable::onnx;
  const portable::PredictionGraph graph(what.model, what.options, onnx::has_operator);
  onnx::write(graph,
              what.model.groups.empty()
                  ? onnx::nodes_of(graph, onnx::wiring_of(graph))
                  : onnx::nodes_by_group(portable::PredictionGraph::routing(what.model, onnx::has_operator), graph),
              &what.model.features, file);
}

void write_stack_as_onnx(const StackExport& what, detail::AtomicFile& file) {
  namespace onnx = portable::onnx;
  const portable::PredictionGraph graph(what, onnx::has_operator);
  onnx::write(graph, onnx::nodes_of(graph, onnx::wiring_of(graph)), nullptr, file);
}

}  // namespace manyfit
