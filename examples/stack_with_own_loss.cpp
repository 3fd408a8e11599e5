// Three networks (dense, ReLU, sum over features) see one 16x32 input, and their answers are stacked on axis 1:
//
//     scores = stack([relu(x @ w.T + b).sum(axis=1) for w, b in networks], axis=1)    # [16, 3]
//
// A Stack gives the same as that loop in one call. It is then trained with a loss that manyfit knows nothing of: the
// three scores of a row compete in a softmax, so that each network learns to claim one class.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

#include <manyfit/manyfit.hpp>

namespace {

constexpr size_t kNetworks = 3;
constexpr size_t kRows = 16;
constexpr size_t kInputs = 32;
constexpr size_t kFeatures = 8;

/// [rows, networks]
using Scores = std::vector<float>;

/// Where element `i` of the stack's output, [networks, rows, features], counts among the scores.
size_t score_of(size_t i) { return i / kFeatures % kRows * kNetworks + i / (kFeatures * kRows); }

Scores sum_over_features(const manyfit::Array& output) {
  Scores scores(kRows * kNetworks);
  for (size_t i = 0; i < output.values.size(); ++i) scores[score_of(i)] += output.values[i];
  return scores;
}

/// The gradient of a sum reaches each of its terms unchanged.
manyfit::Array spread_over_features(const Scores& gradient) {
  manyfit::Array spread{std::vector<float>(kNetworks * kRows * kFeatures), {kNetworks, kRows, kFeatures}};
  for (size_t i = 0; i < spread.values.size(); ++i) spread.values[i] = gradient[score_of(i)];
  return spread;
}

Scores loop_over_networks(const manyfit::Array& weight, const manyfit::Array& bias, const manyfit::Array& x) {
  Scores scores(kRows * kNetworks);
  for (size_t network = 0; network < kNetworks; ++network) {
    for (size_t row = 0; row < kRows; ++row) {
      for (size_t unit = network * kFeatures; unit < (network + 1) * kFeatures; ++unit) {
        float sum = bias.values[unit];
        for (size_t i = 0; i < kInputs; ++i) sum += weight.values[unit * kInputs + i] * x.values[row * kInputs + i];
        scores[row * kNetworks + network] += std::max(sum, 0.0F);
      }
    }
  }
  return scores;
}

struct Loss {
  float value = 0;
  Scores gradient = Scores(kRows * kNetworks);
};

/// Cross-entropy across the networks. Row r belongs to network r mod 3.
Loss competition(const Scores& scores) {
  Loss loss;
  for (size_t row = 0; row < kRows; ++row) {
    float total = 0;
    for (size_t network = 0; network < kNetworks; ++network) total += std::exp(scores[row * kNetworks + network]);
    for (size_t network = 0; network < kNetworks; ++network) {
      const float probability = std::exp(scores[row * kNetworks + network]) / total;
      const bool owns_row = network == row % kNetworks;
      if (owns_row) loss.value -= std::log(probability) / kRows;
      loss.gradient[row * kNetworks + network] = (probability - (owns_row ? 1.0F : 0.0F)) / kRows;
    }
  }
  return loss;
}

manyfit::Array random_input() {
  std::mt19937 generator(0);
  std::normal_distribution<float> normal;
  manyfit::Array x{std::vector<float>(kRows * kInputs), {kRows, kInputs}};
  for (float& value : x.values) value = normal(generator);
  return x;
}

}  // namespace

int main() {
  const manyfit::Array x = random_input();
  manyfit::Stack stack(
      {.members = kNetworks, .inputs = kInputs, .outputs = kFeatures, .output_activation = "relu", .lr = 0.01});

  const Scores at_once = sum_over_features(stack.predict(x));
  const Scores looped = loop_over_networks(stack.weight(0), stack.bias(0), x);
  const bool same = std::ranges::equal(at_once, looped, [](float a, float b) { return std::abs(a - b) < 1e-4F; });
  std::printf("The stack %s the loop.\n", same ? "equals" : "differs from");

  Loss loss;
  for (int step = 0; step <= 100; ++step) {
    loss = competition(sum_over_features(stack.forward(x)));
    stack.backward(spread_over_features(loss.gradient));
    stack.step();
    if (step % 20 == 0) std::printf("step %3d: loss %.4f\n", step, loss.value);
  }
  return same && loss.value < 0.05F ? EXIT_SUCCESS : EXIT_FAILURE;
}
