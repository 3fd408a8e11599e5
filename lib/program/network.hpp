#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <manyfit/graph.hpp>

#include "lib/core/random.hpp"
#include "lib/math/loss.hpp"
#include "lib/program/chain.hpp"
#include "lib/program/program.hpp"

namespace manyfit {

namespace graph {
struct Variable;
}

/// For each of a member's variables, as they were declared, an array [members, the variable's size].
template <class T>
using ByVariable = std::span<T* const>;

/// A finished graph, which the members of a stack share, with a place for each of its variables. Copies are cheap.
///
/// A member's numbers are one unpadded vector: its parameters as they were declared, and then its state. The inputs
/// that the output needs lie side by side in a row of x, and the others in a row of y.
class Network {
 public:
  enum class Holder : uint8_t { x, y, member };

  struct Place {
    const graph::Variable* variable;
    Holder holder;
    size_t offset;
    size_t size;  ///< of an input, for one row
  };

  /// Refuses a graph that is past a limit.
  explicit Network(const graph::Computation& computation);
  explicit Network(const graph::Graph& graph);
  /// For one without an output: `in_x` says, by variable, which inputs lie in x.
  Network(const graph::Computation& computation, const std::vector<bool>& in_x);

  /// Hidden layers with `activation` and dropout, then an output layer. It has no loss.
  static Network perceptron(int inputs, std::span<const int> hidden, int outputs, Activation activation,
                            Activation output_activation = Activation::identity);
  /// For a network that has none.
  Network with_loss(const Objective& objective) const;
  /// Without what only training needs: the loss, its inputs, dropout and updates. It has the same vector.
  Network for_prediction() const;

  const graph::Computation& computation() const;
  const graph::Recognised& recognised() const;
  bool has_loss() const;
  /// How many values it records beside the loss.
  size_t records() const;
  /// Null unless it is one.
  const Chain* chain() const;
  /// The built-in loss that it has, which says how y weighs a row. Any other loss counts as one without weights.
  const Objective& objective() const { return sizes_.objective; }

  /// By variable.
  const std::vector<Place>& places() const;
  int inputs() const { return sizes_.inputs; }
  int y_columns() const { return sizes_.y_columns; }
  int outputs() const { return sizes_.outputs; }
  /// The length of a member's vector, and how much of it is trained.
  size_t parameters() const { return sizes_.parameters; }
  size_t trained() const { return sizes_.trained; }
  /// Roughly, the numbers that one row has on its way to the output, and the layers that it passes.
  size_t units() const { return sizes_.units; }
  size_t depth() const { return sizes_.depth; }
  /// The work of predicting one row, roughly in multiply-adds. A perceptron uses each parameter once.
  double cost_of_row() const { return sizes_.cost_of_row; }
  /// Whether its layer kernels want the parameters in another order than a member's vector has.
  bool is_reordered() const { return sizes_.is_reordered; }

  /// It is lowered when it is first asked for, and again if a batch outgrows it. Any thread may ask.
  std::shared_ptr<const Program> program(Goal goal, const Target& target) const;

  void initial_weights(Random random, std::span<float> weights) const;
  /// Between a member's vector and the order of the kernels.
  void to_kernel_order(const float* declared, float* reordered) const;
  void from_kernel_order(const float* reordered, float* declared) const;
  /// The same for one member of arrays by variable. A null array is left out.
  void to_kernel_order(ByVariable<const float> arrays, size_t member, float* reordered) const;
  void from_kernel_order(const float* reordered, ByVariable<float> arrays, size_t member) const;

  /// Initial values do not count.
  bool operator==(const Network& other) const;

 private:
  struct Shared;
  struct Sizes {
    Objective objective{};
    int inputs = 0;
    int y_columns = 0;
    int outputs = 0;
    size_t parameters = 0;
    size_t trained = 0;
    size_t units = 0;
    size_t depth = 0;
    double cost_of_row = 0;
    bool is_reordered = false;
  };

  void place_variables(Shared& shared, const std::vector<bool>& in_x);
  void measure(const Shared& shared);

  std::shared_ptr<const Shared> shared_;
  Sizes sizes_;
};

}  // namespace manyfit
