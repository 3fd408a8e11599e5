// All that `predict` computes for a row, from its cells to its results, as one graph, for the formats that run by
// themselves. Each stack's network is a part of it.
#pragma once

#include <cmath>
#include <map>
#include <string>
#include <vector>

#include "ensemble/export/formats.hpp"
#include "ensemble/export/portable/prediction/columns.hpp"

namespace manyfit::portable {

struct Port {
  std::string name;
  Tensor value;
  std::string meaning;  ///< For people. Any text of the user's in it is an excerpt.
  /// Whether a row has a list of elements, even of one, and not a single one.
  bool is_list = width_of(value) > 1;
};

/// What an output has in a row whose group has no members. A text is empty.
inline double blank_number(Type type) { return type == Type::integer ? -1 : type == Type::boolean ? 0 : NAN; }

/// A member of a stack, in one of the groups that predict.
struct Owner {
  size_t group = 0;
  size_t member = 0;
};

/// A variable that each member of a stack has or, without members, each group.
struct OfMembers {
  std::shared_ptr<const graph::Variable> variable;
  size_t members = 0;
  std::function<std::vector<double>(Owner)> values_of;
};
using MemberVariables = std::map<const graph::Variable*, OfMembers>;

/// Whether a format has an operator for a composite. The others give way to their definitions.
using HasOperator = bool (*)(const graph::Node&);

/// It borrows the model's weights. For a model with groups it takes rows of one group, whichever that is.
class PredictionGraph {
 public:
  PredictionGraph(const Model& model, const ExportOptions& options, HasOperator has_operator);
  PredictionGraph(const StackExport& stack, HasOperator has_operator);
  /// With the same inputs as the model's own. Its one output is the row's place among the groups that predict, or -1.
  static PredictionGraph routing(const Model& model, HasOperator has_operator);

  std::vector<Port> inputs;
  std::vector<Port> outputs;  ///< The prediction first.

  /// Whether its one input is a row of an array.
  bool takes_array() const { return inputs.front().is_list; }

  /// What a format must compute, each after its operands. Their other operands are inputs and tables.
  const graph::Tensors& operations() const { return operations_; }
  /// Whether the value is known before any row: a constant, weights, or what is made from those alone, such as a matrix
  /// transposed.
  bool is_table(const Tensor& x) const { return facts_[id_of(x)].is_table; }
  /// For how many members it exists, or 0 if it is the same for all.
  size_t members_of(const Tensor& x) const { return facts_[id_of(x)].stack ? facts_[id_of(x)].stack->members : 0; }
  /// For how many groups a table exists, likewise.
  size_t groups_of(const Tensor& table) const { return facts_[id_of(table)].is_fitted ? groups_ : 0; }
  /// Of a table of numbers.
  std::vector<double> numbers_of(const Tensor& table, Owner owner = {}) const;
  static const std::vector<std::string>& texts_of(const Tensor& table);

 private:
  struct Facts {
    const OfMembers* stack = nullptr;
    bool is_table = false;
    bool is_fitted = false;  ///< it depends on one of the variables
  };

  PredictionGraph() = default;

  /// Writes what the ports compute in the format's operations, and gives each a name of its own.
  void finish(HasOperator has_operator);
  void analyse(const graph::Tensors& results);

  size_t groups_ = 0;
  MemberVariables variables_;
  std::vector<Facts> facts_;
  graph::Tensors operations_;
};

}  // namespace manyfit::portable
