#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "lib/core/random.hpp"
#include "lib/engine/layer.hpp"

namespace manyfit {

/// The shape that the members of a stack share. A member's parameters are one unpadded vector, layer after layer.
class Network {
 public:
  static constexpr int kMaxWidth = 1 << 20;
  static constexpr int kMaxDepth = 1000;

  /// Hidden layers with `activation` and dropout, then an output layer.
  static Network perceptron(int inputs, std::span<const int> hidden, int outputs, Activation activation,
                            Activation output_activation = Activation::identity);

  explicit Network(int inputs);
  /// Refuses a layer that does not fit those before it.
  void add(Layer layer);

  const std::vector<Layer>& layers() const { return layers_; }
  int inputs() const { return inputs_; }
  int outputs() const { return layers_.empty() ? inputs_ : layers_.back().outputs; }
  size_t parameters() const { return parameters_; }
  /// Numbers that one row has on its way through, the inputs included.
  size_t units() const;

  /// Whether it has only dense layers, one after another.
  bool is_perceptron() const;

  /// Dense layers get PyTorch's `Linear` initialisation: weights and biases uniform within 1 / sqrt(inputs).
  void initial_weights(Random random, std::span<float> weights) const;

  bool operator==(const Network&) const = default;

 private:
  void close_block(const Layer& last);

  int inputs_;
  size_t parameters_ = 0;
  std::vector<Layer> layers_;
};

}  // namespace manyfit
