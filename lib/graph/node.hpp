// What a graph is made of. A node is an operation with its operands and attributes; its type and shape follow from
// them.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <unordered_set>

#include <manyfit/error.hpp>
#include <manyfit/graph.hpp>

#include "lib/graph/functions.hpp"
#include "lib/graph/shape.hpp"

namespace manyfit::graph {

using Tensors = std::vector<Tensor>;
using Operands = std::span<const Tensor>;

/// The primitives, which have their homes in primitives/, and the call of a composite.
enum class Op : uint8_t {
  variable,
  constant,
  fact,
  arange,
  random,
  function,
  cast,
  stop_gradient,
  cotangent,
  with_gradient,
  reshape,
  broadcast,
  transpose,
  slice,
  windows,
  overlap_add,
  concatenate,
  gather,
  scatter,
  sum,
  max,
  dot,
  composite
};

/// A number that the engine knows of the batch or the member. Files hold these values: never renumber.
enum class Fact : uint8_t {
  rows,
  step,
  dropout,     ///< the member's rate at this step, or 0 outside training
  loss_scale,  ///< what turns the sum of the rows' losses into their mean
  training
};
constexpr int kFacts = 5;

enum class Role : uint8_t { input, parameter, state };

struct Variable {
  Role role;
  std::string name;
  Shape shape;
  Type type = Type::real;

  /// Turns numbers spread evenly over (-1, 1) into initial values. Without it they are zeros.
  std::function<void(std::span<float>)> initialize{};
  uint32_t stream = 0;  ///< of those numbers
  uint64_t first_draw = 0;
};

struct Constant {
  std::vector<double> numbers;
  std::vector<std::string> texts{};

  bool operator==(const Constant& other) const;
};

struct Composite;

struct Node {
  Op op;
  std::vector<int> operands{};
  Integers integers{};
  std::vector<double> numbers{};  ///< only composites have any
  Function function{};
  const Composite* composite = nullptr;
  std::shared_ptr<const Variable> variable{};
  std::shared_ptr<const Constant> constant{};

  Type type = Type::real;
  Shape shape{};

  std::string_view name() const;
  bool is(Function wanted) const { return op == Op::function && function == wanted; }
  bool is(const Composite& wanted) const { return composite == &wanted; }
  bool is(Role wanted) const { return op == Op::variable && variable->role == wanted; }
  /// Whether it is a constant of this one value.
  bool is_number(double value) const {
    return constant && constant->numbers.size() == 1 && constant->numbers[0] == value;
  }
};

/// An operation that is defined by others. It stays one node, so that an engine or a format can put a kernel or an
/// operator of its own in its place. What has neither needs no Composite: a plain function will do.
struct Composite {
  std::string_view name;
  size_t operands;
  /// Refuses operands and attributes that do not fit, which may come from a file. Without it the node is opaque.
  Tensor (*define)(Operands operands, const Node& call) = nullptr;
  int variant = 0;  ///< tells apart those of one `define`
};

/// The nodes of one graph, each after its operands.
class Nodes : public std::enable_shared_from_this<Nodes> {
 public:
  /// Equal nodes may be merged only once no gradient is asked by one of them, which would then count both.
  explicit Nodes(bool merges = false, size_t limit = SIZE_MAX) : merges_(merges), limit_(limit) {}

  /// Takes a node that has its type and shape.
  Tensor add(Node node);
  void stop_merging() {
    merges_ = false;
    by_hash_ = std::vector<Entry>();
  }
  Tensor tensor(int id);
  const Node& operator[](int id) const { return nodes_[id]; }
  size_t size() const { return nodes_.size(); }

  /// For random numbers that no other part of the graph draws.
  uint32_t new_stream() { return streams_++; }
  /// False if the name was claimed before.
  bool claim(std::string name) { return names_.insert(std::move(name)).second; }

  /// The composites that stay nodes here. A call of any other runs its definition.
  std::function<bool(const Node&)> keeps = [](const Node& /*call*/) { return true; };

  /// Null for a plain number.
  static Nodes* of(const Tensor& tensor) { return tensor.nodes_.get(); }
  static int id_of(const Tensor& tensor) { return tensor.id_; }
  static double number_of(const Tensor& plain) { return plain.number_; }
  static Tensor plain(double number, Type type);

 private:
  /// Of a table with open addressing, which is at most half full.
  struct Entry {
    uint32_t hash = 0;
    int id = -1;
  };

  void rehash();

  std::deque<Node> nodes_;
  std::vector<Entry> by_hash_;
  std::unordered_set<std::string> names_;
  bool merges_;
  size_t limit_;
  uint32_t streams_ = 0;
};

inline int id_of(const Tensor& tensor) { return Nodes::id_of(tensor); }
inline bool is_plain(const Tensor& tensor) { return Nodes::of(tensor) == nullptr; }
inline bool is_same(const Tensor& a, const Tensor& b) { return !is_plain(a) && id_of(a) == id_of(b); }
inline const Node& node_of(const Tensor& tensor) { return (*Nodes::of(tensor))[id_of(tensor)]; }
inline Tensor operand_of(const Tensor& tensor, size_t index = 0) {
  return Nodes::of(tensor)->tensor(node_of(tensor).operands[index]);
}
inline bool is_real(Type type) { return type == Type::real || type == Type::float64; }

/// The one graph that these belong to. Refuses those of two, and plain numbers alone.
Nodes& nodes_of(Operands tensors);
inline Nodes& nodes_of(const Tensor& tensor) { return nodes_of(Operands(&tensor, 1)); }

/// Adds a node by its operation's rule, which refuses with a clause what does not fit.
Tensor apply(Nodes& nodes, Node node, Operands operands);
Tensor apply(Op op, const Tensors& operands, Integers integers = {});
Tensor call(const Composite& composite, const Tensors& operands, Integers integers = {},
            std::vector<double> numbers = {});

Tensor constant(Nodes& nodes, Constant values, const Shape& shape, Type type);
/// A plain number as a node. Any other tensor stays as it is.
Tensor placed(Nodes& nodes, const Tensor& tensor);
Tensor fact(Nodes& nodes, Fact which);

[[noreturn]] void refuse_operation(std::string_view name, Operands operands, const InputError& reason);

/// Runs `build`, and puts the operation and the shapes before what it refuses.
Tensor explained(std::string_view name, const Tensors& operands, const auto& build) {
  try {
    return build();
  } catch (const InputError& reason) {
    refuse_operation(name, operands, reason);
  }
}

/// What a Graph holds.
struct Computation {
  struct Update {
    Tensor state;
    Tensor value;
  };

  struct Record {
    std::string name;
    Tensor value;  ///< [] or [rows]
  };

  std::shared_ptr<Nodes> nodes;
  Tensors variables{};  ///< in the order of their declaration
  std::optional<Tensor> output{};
  std::optional<Tensor> loss{};  ///< [] or [rows]
  std::vector<Update> updates{};
  std::vector<Record> records{};

  /// The output, the loss, the new values of the state and the records.
  Tensors results() const;
};

/// Node by node. Variables are equal if their roles, names and shapes are.
bool are_equal(const Computation& a, const Computation& b);

Computation& computation_of(Graph& graph);
const Computation& computation_of(const Graph& graph);
/// Refuses a name that is taken or cannot be one, and a shape that does not suit the role.
Tensor declare(Computation& computation, Variable variable);

}  // namespace manyfit::graph
