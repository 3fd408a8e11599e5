#include "ensemble/model/stored_network.hpp"

#include <algorithm>
#include <cmath>

#include "lib/core/vectors.hpp"
#include "lib/graph/primitives/primitive.hpp"
#include "lib/graph/print.hpp"
#include "lib/io/cells/text.hpp"
#include "lib/nn/composites.hpp"

namespace manyfit {
namespace {

using graph::Node;
using graph::Op;
using graph::Tensor;
using graph::Type;

void put_type(Type type, Json& json) {
  if (type != Type::real) json["type"] = name_of(type);
}

Json stored_node(const Node& node, std::vector<float>& constants) {
  Json json{{"op", node.name()}};
  if (!node.operands.empty()) json["operands"] = node.operands;
  if (!node.integers.empty()) json["integers"] = node.integers;
  if (!node.numbers.empty()) json["numbers"] = node.numbers;
  if (!node.constant) return json;
  json["shape"] = node.shape;
  put_type(node.type, json);
  const std::vector<double>& numbers = node.constant->numbers;
  if (numbers.size() == 1 && std::isfinite(numbers[0])) {
    json["value"] = numbers[0];
  } else {
    constants.insert(constants.end(), numbers.begin(), numbers.end());
  }
  return json;
}

/// An absent list is an empty one.
const Json& list_at(const Json& json, const char* key) {
  static const Json kEmpty = Json::array();
  const Json& list = json.contains(key) ? json.at(key) : kEmpty;
  if (!list.is_array()) refuse("a graph's '{}' are not a list.", key);
  return list;
}

graph::Integers integers_at(const Json& json, const char* key) {
  return collect<int64_t>(list_at(json, key), [](const Json& number) {
    return number.is_number_integer() && !number.is_number_unsigned() ? number.get<int64_t>()
                                                                      : count_from<int64_t>(number);
  });
}

Type type_of(const Json& json) {
  const Type type =
      json.contains("type") ? parse_choice<Type>("a type", json.at("type").get<std::string>()) : Type::real;
  require(type <= Type::real, "a graph has a type that networks cannot compute with");
  return type;
}

Node operation_named(const std::string& name) {
  for (auto i = static_cast<int>(Function::exp); i <= static_cast<int>(Function::where); ++i) {
    if (Node node{.op = Op::function, .function = static_cast<Function>(i)}; node.name() == name) return node;
  }
  for (auto i = static_cast<int>(Op::constant); i < static_cast<int>(Op::composite); ++i) {
    if (Node node{static_cast<Op>(i)}; node.op != Op::function && node.name() == name) return node;
  }
  const graph::Composite* composite = graph::composites::named(name);
  if (composite == nullptr) refuse("a graph has the operation {}, which this manyfit does not know.", excerpt(name));
  return {.op = Op::composite, .composite = composite};
}

class GraphReader {
 public:
  explicit GraphReader(std::span<const float> constants) : constants_(constants) {}

  Network read(const Json& json) {
    const Json& variables = list_at(json, "variables");
    const Json& nodes = list_at(json, "nodes");
    if (variables.size() + nodes.size() > graph::kMaxNodes)
      refuse("a graph has more than {} operations.", graph::kMaxNodes);
    for (const Json& stored : variables) {
      const auto role = parse_choice<graph::Role>("a role", stored.at("role").get<std::string>());
      made_.push_back(
          declare(computation_of(graph_), {role, stored.at("name"), integers_at(stored, "shape"), type_of(stored)}));
    }
    for (const Json& stored : nodes) made_.push_back(read_node(stored));
    require(constants_.empty(), "a graph has fewer constants than the file");

    if (json.contains("output")) graph_.output(tensor_at(json.at("output")));
    if (json.contains("loss")) graph_.loss(tensor_at(json.at("loss")));
    for (const Json& update : list_at(json, "updates")) graph_.update(tensor_at(update.at(0)), tensor_at(update.at(1)));
    for (const Json& record : list_at(json, "records")) graph_.record(record.at(0), tensor_at(record.at(1)));
    return Network(graph_);
  }

 private:
  /// A node can name only those before it, so there is no cycle.
  Tensor tensor_at(const Json& place) const {
    const auto index = count_from<size_t>(place);
    if (index >= made_.size())
      refuse("value {} of a graph is needed before it is made, when there are {}.", index, made_.size());
    return made_[index];
  }

  Tensor read_node(const Json& stored) {
    Node node = operation_named(stored.at("op"));
    const auto operands =
        collect<Tensor>(list_at(stored, "operands"), [&](const Json& place) { return tensor_at(place); });
    node.integers = integers_at(stored, "integers");
    if (node.op == Op::composite) list_at(stored, "numbers").get_to(node.numbers);
    return graph::explained(node.name(), operands, [&] {
      if (node.op == Op::constant) read_constant(stored, node);
      return apply(*computation_of(graph_).nodes, node, operands);
    });
  }

  void read_constant(const Json& stored, Node& node) {
    node.type = type_of(stored);
    node.shape = integers_at(stored, "shape");
    graph::check_limits(node.shape);
    const size_t count = stored.contains("value") ? 0 : graph::count_of(node.shape);
    if (count > constants_.size()) refuse("the file lacks its values");
    graph::Constant values{{constants_.begin(), constants_.begin() + static_cast<ptrdiff_t>(count)}};
    if (count == 0) values.numbers.push_back(stored.at("value").get<double>());
    constants_ = constants_.subspan(count);
    node.constant = std::make_shared<const graph::Constant>(std::move(values));
  }

  std::span<const float> constants_;  ///< that are left
  graph::Graph graph_;
  graph::Tensors made_;
};

}  // namespace

StoredGraph stored_graph(const Network& network) {
  const graph::Computation& all = network.computation();
  StoredGraph stored;
  Json& json = stored.json;
  for (int id = 0; id < std::ssize(*all.nodes); ++id) {
    const Node& node = (*all.nodes)[id];
    if (!node.variable) {
      json["nodes"].push_back(stored_node(node, stored.constants));
      continue;
    }
    Json& own = json["variables"].emplace_back(
        Json{{"role", name_of(node.variable->role)}, {"name", node.variable->name}, {"shape", node.shape}});
    put_type(node.type, own);
  }
  if (all.output) json["output"] = id_of(*all.output);
  if (all.loss) json["loss"] = id_of(*all.loss);
  for (const auto& [state, value] : all.updates) json["updates"].push_back({id_of(state), id_of(value)});
  for (const auto& [name, value] : all.records) json["records"].push_back({name, id_of(value)});
  return stored;
}

Network network_from_graph(const Json& json, std::span<const float> constants) {
  return GraphReader(constants).read(json);
}

std::string constants_tensor(size_t stack) { return fmt::format("constants.{}", stack); }

std::vector<StackedTensor> tensors_of(const Network& network, size_t stack, size_t members) {
  std::vector<StackedTensor> tensors;
  for (const auto& [variable, holder, offset, size] : network.places()) {
    if (holder != Network::Holder::member) continue;
    std::vector<size_t> shape{members};
    shape.insert(shape.end(), variable->shape.begin(), variable->shape.end());
    tensors.push_back({{fmt::format("stack{}.{}", stack, variable->name), DType::F32, shape}, offset, size});
  }
  std::ranges::sort(tensors, {}, &StackedTensor::offset);
  return tensors;
}

}  // namespace manyfit
