#include "lib/engine/self_check.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace manyfit {
namespace {

constexpr int kInputs = 11;
constexpr int kOutputs = 3;
constexpr uint32_t kRows = 45;

struct Outcome {
  std::vector<float> change;  ///< of all weights, which shows a wrong gradient far better than the weights do
  std::vector<float> losses;
};

Outcome train(const Backend& backend, const StackSpec& spec) {
  const auto engine = backend.make(spec);
  engine->initialize();
  std::vector<float> before(engine->size() * spec.network.parameters());
  engine->read(Part::weights, 0, before);

  std::vector<Segment> segments;
  for (const size_t slot : engine->all_slots()) segments.push_back({slot, 4});
  engine->advance(segments);

  Outcome outcome{before, {}};
  engine->read(Part::weights, 0, outcome.change);
  std::ranges::transform(outcome.change, before, outcome.change.begin(), std::minus());
  for (const LossSum loss : engine->validate(engine->all_slots())) {
    outcome.losses.push_back(static_cast<float>(loss.mean()));
  }
  return outcome;
}

double relative_difference(std::span<const float> values, std::span<const float> reference) {
  double difference = 0;
  double size = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    difference += std::pow(values[i] - reference[i], 2);
    size += std::pow(reference[i], 2);
  }
  return std::isnan(difference) ? std::numeric_limits<double>::infinity() : std::sqrt(difference / size);
}

double deviation(const Backend& backend, Activation activation, Loss loss) {
  const int targets = loss == Loss::mse ? kOutputs : 1;
  std::vector<float> x(size_t{kRows} * kInputs);
  std::vector<float> y(size_t{kRows} * targets);
  for (size_t i = 0; i < x.size(); ++i) {
    const RandomBlock block = Random{}.draw(Purpose::self_check, i);
    x[i] = signed_unit(block.word[0]);
    if (i < y.size()) y[i] = static_cast<float>(block.word[1] % kOutputs);
  }

  StackSpec spec{Network::perceptron(kInputs, std::array{19, 7}, kOutputs, activation),
                 {loss},
                 {kRows, x.data(), y.data(), targets}};
  for (uint32_t id = 0; const OptimizerKind kind : {OptimizerKind::sgd, OptimizerKind::adam, OptimizerKind::adamw}) {
    // A large epsilon keeps Adam from magnifying the rounding of gradients near zero.
    const Optimizer optimizer{.kind = kind, .lr = 0.02, .weight_decay = 0.01, .epsilon = 1e-3, .clip = 0.5 * id};
    spec.members.push_back({{1, id}, optimizer, 0.1 * id, 20 - id, true, {kRows}, {kRows}});
    ++id;
  }
  const Outcome actual = train(backend, spec);
  const Outcome expected = train(reference_backend(), spec);
  return std::max(relative_difference(actual.change, expected.change),
                  relative_difference(actual.losses, expected.losses));
}

}  // namespace

CheckResult check_against_reference(const Backend& backend, Effort effort) {
  // TF32 keeps three decimal digits. That sends a unit across a kink now and then, which would look like a fault.
  const bool coarse = backend.precision == Precision::tf32;
  CheckResult result{deviation(backend, coarse ? Activation::tanh : Activation::relu, Loss::cross_entropy),
                     coarse ? 1e-2 : 1e-4};
  if (effort == Effort::brief) return result;
  for (size_t activation = 0; activation < names_of(Activation{}).size(); ++activation) {
    if (coarse && has_kink(static_cast<Activation>(activation))) continue;
    for (const Loss loss : {Loss::mse, Loss::cross_entropy}) {
      result.deviation = std::max(result.deviation, deviation(backend, static_cast<Activation>(activation), loss));
    }
  }
  return result;
}

}  // namespace manyfit
