// The numbers of the fields in onnx.proto, by message.
#pragma once

#include "ensemble/export/portable/prediction/columns.hpp"

namespace manyfit::portable::onnx {

constexpr int kIrVersion = 9;
constexpr int kOpset = 20;
constexpr int kMlOpset = 4;
constexpr const char* kMlDomain = "ai.onnx.ml";

namespace model_proto {
enum : int { ir_version = 1, producer_name = 2, doc_string = 6, graph = 7, opset_import = 8, metadata_props = 14 };
}
namespace opset_proto {
enum : int { domain = 1, version = 2 };
}
namespace entry_proto {
enum : int { key = 1, value = 2 };
}
namespace graph_proto {
enum : int { node = 1, name = 2, initializer = 5, input = 11, output = 12 };
}
namespace node_proto {
enum : int { input = 1, output = 2, name = 3, op_type = 4, attribute = 5, domain = 7 };
}
namespace attribute_proto {
enum : int { name = 1, i = 3, s = 4, g = 6, ints = 8, strings = 9, type = 20 };
enum : int { is_int = 2, is_string = 3, is_graph = 5, is_ints = 7, is_strings = 8 };
}  // namespace attribute_proto
namespace tensor_proto {
enum : int { dims = 1, data_type = 2, string_data = 6, name = 8, raw_data = 9 };
}
namespace value_info_proto {
enum : int { name = 1, type = 2, doc_string = 3 };
}
/// With the messages inside it.
namespace type_proto {
enum : int { tensor_type = 1, elem_type = 1, shape = 2, dim = 1, dim_value = 1, dim_param = 2 };
}

constexpr int data_type_of(Type type) {
  switch (type) {
    case Type::real: return 1;
    case Type::integer: return 7;
    case Type::text: return 8;
    case Type::boolean: return 9;
    case Type::float64: break;
  }
  return 11;
}

constexpr size_t size_of(Type type) { return type == Type::boolean ? 1 : type == Type::real ? 4 : 8; }

}  // namespace manyfit::portable::onnx
