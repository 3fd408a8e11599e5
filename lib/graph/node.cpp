#include "lib/graph/node.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include <fmt/ranges.h>

#include "lib/core/fail.hpp"
#include "lib/core/vectors.hpp"
#include "lib/graph/primitives/primitive.hpp"

namespace manyfit::graph {
namespace {

uint64_t bits_of(double number) { return std::bit_cast<uint64_t>(number); }

/// By their bits, so that NaN equals itself and the two zeros differ.
bool are_identical(const std::vector<double>& a, const std::vector<double>& b) {
  return std::ranges::equal(a, b, {}, bits_of, bits_of);
}

uint64_t mixed(uint64_t hash, uint64_t value) { return (std::rotl(hash, 23) ^ value) * 0x9E3779B97F4A7C15; }

size_t hash_of(const Node& node) {
  size_t hash = static_cast<size_t>(node.op) << 8 | static_cast<size_t>(node.function);
  const auto add = [&](uint64_t value) { hash = mixed(hash, value); };
  std::ranges::for_each(node.operands, add);
  std::ranges::for_each(node.integers, add);
  std::ranges::for_each(node.numbers, add, bits_of);
  if (node.constant) std::ranges::for_each(node.constant->numbers, add, bits_of);
  add(std::hash<const void*>()(node.variable.get()));
  return hash;
}

/// But for their variables.
bool are_alike(const Node& a, const Node& b) {
  return a.op == b.op && a.function == b.function && a.composite == b.composite && a.operands == b.operands &&
         a.integers == b.integers && are_identical(a.numbers, b.numbers) && a.type == b.type && a.shape == b.shape &&
         (a.constant == b.constant || *a.constant == *b.constant);
}

/// All that a composite's type and shape can depend on.
std::vector<uint64_t> signature_of(const Node& call, Operands operands) {
  std::vector<uint64_t> signature{reinterpret_cast<uintptr_t>(call.composite), call.integers.size(),
                                  call.numbers.size()};
  signature.reserve(16);
  signature.insert(signature.end(), call.integers.begin(), call.integers.end());
  std::ranges::transform(call.numbers, std::back_inserter(signature), bits_of);
  for (const Tensor& operand : operands) {
    signature.insert(signature.end(), {static_cast<uint64_t>(operand.type()), operand.shape().size()});
    signature.insert(signature.end(), operand.shape().begin(), operand.shape().end());
  }
  return signature;
}

/// The definition is the composite's only shape rule. It runs on stand-ins, so that it leaves no nodes behind. Layers
/// repeat, within a network and across a sweep, so recent answers are kept.
void infer_by_definition(Node& node, Operands operands) {
  struct Answer {
    std::vector<uint64_t> signature;
    Type type;
    Shape shape;
  };
  constexpr size_t kKept = 127;
  thread_local std::vector<Answer> answers(kKept);
  std::vector<uint64_t> signature = signature_of(node, operands);
  Answer& answer = answers[std::accumulate(signature.begin(), signature.end(), uint64_t{0}, mixed) % kKept];
  if (answer.signature != signature) {
    const auto scratch = std::make_shared<Nodes>();
    scratch->keeps = [](const Node& /*call*/) { return false; };
    const auto stand_ins = collect<Tensor>(operands, [&](const Tensor& operand) {
      return scratch->add({.op = Op::stop_gradient, .type = operand.type(), .shape = operand.shape()});
    });
    const Tensor result = node.composite->define(stand_ins, node);
    answer = {std::move(signature), result.type(), result.shape()};
  }
  node.type = answer.type;
  node.shape = answer.shape;
}

}  // namespace

const Shape& Tensor::shape() const {
  static const Shape kScalar;
  return nodes_ ? (*nodes_)[id_].shape : kScalar;
}

bool Constant::operator==(const Constant& other) const {
  return are_identical(numbers, other.numbers) && texts == other.texts;
}

std::string_view Node::name() const {
  std::string_view found = op == Op::composite ? composite->name : primitive_of(op).name;
  if (op == Op::function) with_function(function, [&](auto formula) { found = formula.kName; });
  return found;
}

Tensor Nodes::add(Node node) {
  if (merges_) {
    if (2 * nodes_.size() >= by_hash_.size()) rehash();
    const auto hash = static_cast<uint32_t>(hash_of(node) >> 32);
    const auto is_same_node = [&](const Node& known) {
      return known.variable == node.variable && are_alike(known, node);
    };
    size_t slot = hash % by_hash_.size();
    for (; by_hash_[slot].id >= 0; slot = (slot + 1) % by_hash_.size()) {
      if (by_hash_[slot].hash == hash && is_same_node(nodes_[by_hash_[slot].id])) return tensor(by_hash_[slot].id);
    }
    by_hash_[slot] = {hash, static_cast<int>(nodes_.size())};
  }
  if (nodes_.size() >= limit_) refuse("a graph may have {} operations, its derivatives' included", limit_);
  nodes_.push_back(std::move(node));
  return tensor(static_cast<int>(nodes_.size() - 1));
}

void Nodes::rehash() {
  for (const Entry entry : std::exchange(by_hash_, std::vector<Entry>(std::max<size_t>(64, 4 * nodes_.size())))) {
    size_t slot = entry.hash % by_hash_.size();
    while (entry.id >= 0 && by_hash_[slot].id >= 0) slot = (slot + 1) % by_hash_.size();
    if (entry.id >= 0) by_hash_[slot] = entry;
  }
}

Tensor Nodes::tensor(int id) {
  Tensor made;
  made.nodes_ = shared_from_this();
  made.id_ = id;
  made.type_ = nodes_[id].type;
  return made;
}

Tensor Nodes::plain(double number, Type type) {
  Tensor made(number);
  made.type_ = type;
  return made;
}

Nodes& nodes_of(Operands tensors) {
  Nodes* found = nullptr;
  for (const Tensor& tensor : tensors) {
    if (is_plain(tensor)) continue;
    if (found != nullptr && found != Nodes::of(tensor)) refuse("they belong to different graphs");
    found = Nodes::of(tensor);
  }
  if (found == nullptr) refuse("it needs a tensor of a graph, and not a plain number. Graph::constant makes one");
  return *found;
}

Tensor apply(Nodes& nodes, Node node, Operands operands) {
  const size_t wanted = node.op == Op::composite ? node.composite->operands : operand_count(node);
  if (operands.size() != wanted && wanted != kAnyOperands) refuse("it takes {} operands", wanted);
  const auto own = collect<Tensor>(operands, [&](const Tensor& operand) { return placed(nodes, operand); });
  node.operands = collect<int>(own, id_of);
  if (node.op != Op::composite) {
    primitive_of(node.op).infer(node, own);
  } else if (node.composite->define != nullptr) {
    if (!nodes.keeps(node)) return node.composite->define(own, node);
    infer_by_definition(node, own);
  }
  check_limits(node.shape);
  return nodes.add(std::move(node));
}

Tensor apply(Op op, const Tensors& operands, Integers integers) {
  return apply(nodes_of(operands), {.op = op, .integers = std::move(integers)}, operands);
}

Tensor call(const Composite& composite, const Tensors& operands, Integers integers, std::vector<double> numbers) {
  return apply(
      nodes_of(operands),
      {.op = Op::composite, .integers = std::move(integers), .numbers = std::move(numbers), .composite = &composite},
      operands);
}

Tensor constant(Nodes& nodes, Constant values, const Shape& shape, Type type) {
  auto shared = std::make_shared<const Constant>(std::move(values));
  return apply(nodes, {.op = Op::constant, .constant = std::move(shared), .type = type, .shape = shape}, {});
}

Tensor placed(Nodes& nodes, const Tensor& tensor) {
  return is_plain(tensor) ? constant(nodes, {{Nodes::number_of(tensor)}}, {}, tensor.type()) : tensor;
}

Tensor fact(Nodes& nodes, Fact which) {
  return apply(nodes, {.op = Op::fact, .integers = {static_cast<int64_t>(which)}}, {});
}

void refuse_operation(std::string_view name, Operands operands, const InputError& reason) {
  // An operation that this one is made of may have explained itself already, but the caller knows only this one.
  std::string_view clause = reason.what();
  if (const size_t colon = clause.find(": "); clause.ends_with('.') && colon != std::string_view::npos)
    clause = clause.substr(colon + 2, clause.size() - colon - 3);
  constexpr size_t kMostShown = 6;
  const auto shapes = collect<std::string>(operands.first(std::min(operands.size(), kMostShown)),
                                           [](const Tensor& operand) { return to_text(operand.shape()); });
  if (shapes.empty()) refuse("{} cannot be made: {}.", name, clause);
  refuse("{} cannot take {}{}: {}.", name, fmt::join(shapes, " and "), operands.size() > kMostShown ? " and more" : "",
         clause);
}

bool are_equal(const Computation& a, const Computation& b) {
  const auto same_node = [&](size_t id) {
    const Node& own = (*a.nodes)[static_cast<int>(id)];
    const Node& other = (*b.nodes)[static_cast<int>(id)];
    return are_alike(own, other) && (!own.variable || (own.variable->role == other.variable->role &&
                                                       own.variable->name == other.variable->name));
  };
  const auto state_of = [](const Computation::Update& update) { return id_of(update.state); };
  return a.nodes->size() == b.nodes->size() && std::ranges::all_of(indices(a.nodes->size()), same_node) &&
         a.output.has_value() == b.output.has_value() &&
         std::ranges::equal(a.results(), b.results(), {}, id_of, id_of) &&
         std::ranges::equal(a.updates, b.updates, {}, state_of, state_of) &&
         std::ranges::equal(a.records, b.records, {}, &Computation::Record::name, &Computation::Record::name);
}

Tensors Computation::results() const {
  Tensors all;
  for (const std::optional<Tensor>& result : {output, loss}) {
    if (result) all.push_back(*result);
  }
  for (const Update& update : updates) all.push_back(update.value);
  for (const Record& record : records) all.push_back(record.value);
  return all;
}

}  // namespace manyfit::graph
