#include "ensemble/export/portable/onnx/writer.hpp"

#include "ensemble/export/portable/onnx/schema.hpp"

namespace manyfit::portable::onnx {
namespace {

Message attribute(const char* name, int type) {
  return Message().text(attribute_proto::name, name).integer(attribute_proto::type, type);
}

}  // namespace

Message integer_attribute(const char* name, int64_t value) {
  return attribute(name, attribute_proto::is_int).integer(attribute_proto::i, value);
}

Message integers_attribute(const char* name, const Integers& values) {
  Message all = attribute(name, attribute_proto::is_ints);
  for (const int64_t value : values) all.integer(attribute_proto::ints, value);
  return all;
}

Message text_attribute(const char* name, const std::string& text) {
  return attribute(name, attribute_proto::is_string).text(attribute_proto::s, text);
}

Message graph_attribute(const char* name, const Message& graph) {
  return attribute(name, attribute_proto::is_graph).message(attribute_proto::g, graph);
}

Message texts_attribute(const char* name, const std::vector<std::string>& texts) {
  Message all = attribute(name, attribute_proto::is_strings);
  for (const std::string& text : texts) all.text(attribute_proto::strings, text);
  return all;
}

Message tensor_head(const Name& name, Type type, const Integers& shape) {
  Message head;
  head.text(tensor_proto::name, name).integer(tensor_proto::data_type, data_type_of(type));
  for (const int64_t size : shape) head.integer(tensor_proto::dims, size);
  return head;
}

std::string raw_data(const std::vector<double>& numbers, Type type) {
  std::string bytes;
  for (const double number : numbers) {
    switch (type) {
      case Type::real: append_bytes(bytes, static_cast<float>(number)); break;
      case Type::boolean: append_bytes(bytes, static_cast<uint8_t>(number)); break;
      case Type::integer: append_bytes(bytes, static_cast<int64_t>(number)); break;
      default: append_bytes(bytes, number);
    }
  }
  return bytes;
}

Name GraphWriter::apply(const char* op, const std::vector<Name>& inputs, const std::vector<Message>& attributes,
                        const char* domain, Name output) {
  if (output.empty()) output = new_name();
  add_node(op, inputs, attributes, domain, {output});
  return output;
}

std::vector<Name> GraphWriter::apply_many(const char* op, const std::vector<Name>& inputs,
                                          const std::vector<Message>& attributes, size_t outputs) {
  std::vector<Name> names(outputs);
  for (Name& name : names) name = new_name();
  add_node(op, inputs, attributes, "", names);
  return names;
}

void GraphWriter::add_node(const char* op, const std::vector<Name>& inputs, const std::vector<Message>& attributes,
                           const char* domain, const std::vector<Name>& outputs) {
  Message node;
  // Runtimes name the nodes that they fuse after these, and some refuse two of one name.
  node.text(node_proto::name, new_name()).text(node_proto::op_type, op).text(node_proto::domain, domain);
  for (const Name& input : inputs) node.text(node_proto::input, input);
  for (const Name& output : outputs) node.text(node_proto::output, output);
  for (const Message& attribute : attributes) node.message(node_proto::attribute, attribute);
  graph_.message(graph_proto::node, node);
}

Name GraphWriter::constant(const graph::Constant& values, Type type, const Integers& shape) {
  Name name = new_name();
  Message whole = tensor_head(name, type, shape);
  for (const std::string& text : values.texts) whole.text(tensor_proto::string_data, text);
  if (type != Type::text) whole.text(tensor_proto::raw_data, raw_data(values.numbers, type));
  graph_.message(graph_proto::initializer, whole);
  return name;
}

Name GraphWriter::integers(const Integers& values) {
  return constant({{values.begin(), values.end()}}, Type::integer, {std::ssize(values)});
}

}  // namespace manyfit::portable::onnx
