// A small stack with data, and what its tests ask of it. The tests of the emulated GPUs share them.
#pragma once

#include <bit>
#include <numeric>

#include "tests/ensemble/tables.hpp"

namespace manyfit::test {

using graph::kRows;
using graph::Tensor;

inline Array noise(std::vector<size_t> shape, uint64_t seed) {
  const std::vector<double> values =
      random_column(std::reduce(shape.begin(), shape.end(), size_t{1}, std::multiplies()), seed, 0);
  return {{values.begin(), values.end()}, std::move(shape)};
}

inline Tensor mean_square(const Tensor& error, const Tensor& /*gain*/) { return mean(square(error)); }

/// Two layers from x to y. `loss_of` takes the error and a parameter, and the absolute error is recorded.
inline graph::Graph regression(const std::function<Tensor(const Tensor&, const Tensor&)>& loss_of = mean_square) {
  graph::Graph graph;
  const Tensor gain = graph.parameter("gain", {2}, {.mean = 1});
  const Tensor y = graph.dense("out", dropout(tanh(graph.dense("hidden", gain * graph.input("x", {kRows, 2}), 5))), 1);
  const Tensor error = y - graph.input("y", {kRows, 1});
  graph.output(y);
  graph.loss(loss_of(error, gain));
  graph.record("mae", mean(abs(error)));
  return graph;
}

/// For `regression`. They have nothing to learn, so validation soon gets worse.
struct Samples {
  explicit Samples(size_t rows, uint64_t seed = 1) : x(noise({rows, 2}, seed)), y(noise({rows, 1}, seed + 100)) {}
  NamedArrays arrays() const { return {{"x", x}, {"y", y}}; }

  Array x;
  Array y;
};

/// Members that differ in all that a file or a device could mix up.
inline StackOptions unlike_members(const std::string& devices = "cpu") {
  return {.members = 4,
          .dropout = {0, 0.2, 0, 0.1},
          .optimizer = {"adamw", "rmsprop", "nadam", "sgd"},
          .lr = {0.03, 0.02, 0.05, 0.1},
          .epsilon = 1e-3,
          .seed = 5,
          .devices = devices,
          .average = {0, 0.5, 0.8, 0},
          .parameter_groups = {{.pattern = "bias", .lr = {0.01, 0.02, 0.03, 0.04}}}};
}

/// All parameters of `regression`.
inline std::vector<float> parameters_of(const Stack& stack) {
  std::vector<float> all;
  for (const char* name : {"gain", "hidden.weight", "hidden.bias", "out.weight", "out.bias"})
    std::ranges::copy(stack.get(name).values, std::back_inserter(all));
  return all;
}

/// Every series, as bits, so that NaN equals itself.
inline std::vector<uint32_t> bits_of(const FitHistory& history) {
  std::vector<uint32_t> all(history.step.begin(), history.step.end());
  const auto add = [&](const Array& series) {
    for (const float value : series.values) all.push_back(std::bit_cast<uint32_t>(value));
  };
  add(history.loss);
  for (const auto& entry : history.values) add(entry.second);
  return all;
}

inline auto is_near(const std::vector<float>& expected) { return Catch::Matchers::Approx(expected).margin(2e-5); }

/// Stops a call after so many rounds.
inline Callbacks stop_after(int rounds) {
  return {.should_stop = [rounds]() mutable { return rounds-- <= 0; }};
}

}  // namespace manyfit::test
