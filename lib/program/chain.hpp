#pragma once

#include <optional>
#include <vector>

#include "lib/program/layer_kernel.hpp"

namespace manyfit {

namespace graph {
struct Recognised;
}

/// A program that is nothing but layer kernels, each feeding the next, and perhaps a built-in loss of the last one's
/// outputs. The engines that keep a member on chip have code for just these.
struct Chain {
  /// What enters layer `first` is added to what leaves layer `last`. Both ends are linear, and none is inside another.
  struct Shortcut {
    size_t first;
    size_t last;
  };

  std::vector<LayerKernel> layers;
  std::vector<Shortcut> shortcuts{};

  /// Whether it has only dense layers, and no shortcut.
  bool is_perceptron() const;
};

std::optional<Chain> chain_of(const graph::Recognised& recognised);

}  // namespace manyfit
