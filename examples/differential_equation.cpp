// Solves the damped oscillator for 100 dampings at once, each with a network of its own (Lagaris et al. 1998):
//
//     u'' + damping u' + 25 u = 0,    u(0) = 1,    u'(0) = 0
//
// The loss is the equation's residual, so it holds the network's first and second derivatives by its input.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include <manyfit/manyfit.hpp>

namespace {

using manyfit::graph::Graph;
using manyfit::graph::kRows;
using manyfit::graph::Tensor;

constexpr size_t kMembers = 100;
constexpr size_t kTimes = 64;
constexpr double kStiffness = 25;

Graph oscillator() {
  Graph graph;
  const Tensor t = graph.input("t", {kRows, 1});
  const Tensor hidden = tanh(graph.dense("second", tanh(graph.dense("first", 4 * t - 2, 16)), 16));
  // It starts as it must, whatever the weights.
  const Tensor u = 1 + square(tanh(3 * t)) * graph.dense("out", hidden, 1);
  const Tensor speed = grad(u, t);
  graph.output(u);
  graph.loss(mean(square(grad(speed, t) + graph.state("damping", {}) * speed + kStiffness * u)));
  return graph;
}

double exact_solution(double damping, double t) {
  const double frequency = std::sqrt(kStiffness - damping * damping / 4);
  return std::exp(-damping * t / 2) * (std::cos(frequency * t) + damping / (2 * frequency) * std::sin(frequency * t));
}

manyfit::Array evenly(float from, float to, const std::vector<size_t>& shape) {
  manyfit::Array array{std::vector<float>(shape[0]), shape};
  for (size_t i = 0; i < shape[0]; ++i)
    array.values[i] = std::lerp(from, to, static_cast<float>(i) / static_cast<float>(shape[0] - 1));
  return array;
}

}  // namespace

int main() {
  manyfit::Stack stack(oscillator(), {.members = kMembers, .lr = 0.02, .beta2 = 0.99});
  const manyfit::Array damping = evenly(0.5F, 6, {kMembers});
  stack.set("damping", damping);
  const manyfit::Array t = evenly(0, 1, {kTimes, 1});
  stack.fit({{"t", t}}, {.epochs = 2000, .schedule = "cosine"});

  const manyfit::Array u = stack.predict(t);
  double worst = 0;
  for (size_t i = 0; i < u.values.size(); ++i)
    worst = std::max(worst, std::abs(u.values[i] - exact_solution(damping.values[i / kTimes], t.values[i % kTimes])));
  std::printf("The largest error of any of the %zu solutions is %.5f.\n", kMembers, worst);
  return worst < 0.01 ? EXIT_SUCCESS : EXIT_FAILURE;
}
