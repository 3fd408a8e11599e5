// The messages of an ONNX graph: operators, their attributes, and constants.
#pragma once

#include <string>
#include <vector>

#include "ensemble/export/portable/onnx/protobuf.hpp"
#include "ensemble/export/portable/prediction/columns.hpp"

namespace manyfit::portable::onnx {

using Name = std::string;
using graph::Integers;

Message integer_attribute(const char* name, int64_t value);
Message integers_attribute(const char* name, const Integers& values);
Message text_attribute(const char* name, const std::string& text);
Message graph_attribute(const char* name, const Message& graph);
Message texts_attribute(const char* name, const std::vector<std::string>& texts);

/// All but the data.
Message tensor_head(const Name& name, Type type, const Integers& shape);
std::string raw_data(const std::vector<double>& numbers, Type type);

class GraphWriter {
 public:
  /// The names that it makes up begin with `prefix`.
  explicit GraphWriter(Name prefix) : prefix_(std::move(prefix)) {}

  Name new_name() { return prefix_ + std::to_string(count_++); }
  /// Adds an operator, and returns its output, which gets a name unless it has one.
  Name apply(const char* op, const std::vector<Name>& inputs, const std::vector<Message>& attributes = {},
             const char* domain = "", Name output = "");
  /// For one with several outputs.
  std::vector<Name> apply_many(const char* op, const std::vector<Name>& inputs, const std::vector<Message>& attributes,
                               size_t outputs);
  Name constant(const graph::Constant& values, Type type, const Integers& shape);
  Name integers(const Integers& values);

  Message& graph() { return graph_; }

 private:
  void add_node(const char* op, const std::vector<Name>& inputs, const std::vector<Message>& attributes,
                const char* domain, const std::vector<Name>& outputs);

  Message graph_;
  Name prefix_;
  size_t count_ = 0;
};

}  // namespace manyfit::portable::onnx
