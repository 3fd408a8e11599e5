// The layers of the networks for tables, as functions that add to a graph.
#pragma once

#include <map>
#include <string>

#include "lib/graph/node.hpp"

namespace manyfit::graph {

/// Names the parameters of one layer after another, KIND.NUMBER.NAME, and gives each layer a stream of random numbers.
class Layers {
 public:
  static constexpr int kMaxWidth = 1 << 20;
  static constexpr int kMaxDepth = 1000;

  explicit Layers(Graph& graph) : computation_(computation_of(graph)) {}

  /// The one input, [rows, width].
  Tensor input(int64_t width);

  /// With PyTorch's initial values: weights and biases uniform within 1 / sqrt(inputs).
  Tensor dense(const Tensor& x, int64_t outputs);
  /// (1 + gain w) x + b. It starts as the identity, and weight decay pulls it back there. With Adam, `gain` multiplies
  /// the learning rate of w.
  Tensor scale(const Tensor& x, float gain = 1);
  Tensor norm(const Tensor& x);
  /// The periodic embedding of Holzmüller et al. 2024. All of x passes, and each of its first `numbers` adds three
  /// outputs: mixtures of its own `waves` cosines.
  Tensor periodic(const Tensor& x, int64_t numbers, int64_t waves, float highest = 4);
  /// Category embeddings. Each of the last `codes` of x names one of the `entries`, whose `width` numbers take its
  /// place. Entry 0 is for what is not known, and never learns.
  Tensor lookup(const Tensor& x, int64_t codes, int64_t entries, int64_t width);
  /// At the member's rate, from the stream of the last layer.
  Tensor dropout(const Tensor& x) const;

 private:
  friend class Graph;
  using Initial = std::function<float(float unit)>;

  void begin(const std::string& kind);
  /// Of the layer that was last begun. It starts at zero, or else at `initial` of a number spread evenly over (-1, 1).
  Tensor parameter(const char* name, const Shape& shape, Initial initial = {});
  Tensor affine(const Tensor& x, int64_t outputs);

  Computation& computation_;
  std::map<std::string, int> counts_;
  int depth_ = 0;
  std::string prefix_;
  uint32_t stream_ = 0;
  uint64_t draws_ = 0;
};

}  // namespace manyfit::graph
