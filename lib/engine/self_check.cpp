#include "lib/engine/self_check.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <map>
#include <mutex>

#include "lib/core/fail.hpp"
#include "lib/core/names.hpp"
#include "lib/core/vectors.hpp"

namespace manyfit {
namespace {

constexpr int kInputs = 11;
constexpr int kTargets = 3;  ///< or classes
constexpr uint32_t kRows = 45;
constexpr int kCodes = 2;
constexpr int kEntriesOfCode = 3;

struct Trial {
  std::string subject;  ///< completes "a trial of", and tells it from all others
  Network network;
  Objective objective{};
};

Network small_perceptron(Activation activation, int outputs = kTargets) {
  return Network::perceptron(kInputs, std::array{19, 7}, outputs, activation);
}

/// TF32 keeps three decimal digits. That sends a unit across a kink now and then, which would look like a fault.
Trial trial_of(Activation activation, Precision precision) {
  if (precision == Precision::tf32 && has_kink(activation)) activation = Activation::tanh;
  return {fmt::format("the activation {}", name_of(activation)), small_perceptron(activation)};
}

/// For any kind but dense, which all trials have.
Trial trial_of(LayerKind kind) {
  Network network(kInputs);
  if (kind == LayerKind::lookup) {
    network.add({.kind = kind, .embedded = kCodes, .width = 5, .entries = 1 + kCodes * kEntriesOfCode});
  } else {
    network.add({.kind = LayerKind::scale});  // whose weights show the gradient by the next layer's inputs
    network.add({.kind = kind, .embedded = 4, .width = 3, .gain = 2});
  }
  network.add({.outputs = 7, .activation = Activation::tanh, .drops = true});
  network.add({.outputs = kTargets});
  return {fmt::format("the {} layer", name_of(kind)), network};
}

Trial trial_of_residual_block() {
  Network network(kInputs);
  network.add({.outputs = 7});
  network.add({.outputs = 19, .activation = Activation::tanh, .drops = true});
  network.add({.outputs = 7, .closes = 2});
  network.add({.outputs = kTargets});
  return {"a residual block", network};
}

/// It takes the loss's form, and constants of its own: a job's may be so extreme that they magnify rounding.
Trial trial_of(const Objective& like) {
  const bool smooths = like.label_smoothing > 0;
  const Objective objective{.loss = like.loss,
                            .weighted = like.weighted,
                            .offset = like.offset,
                            .label_smoothing = smooths ? 0.1F : 0,
                            .quantiles = like.link() == Link::quantiles ? 3 : 0,
                            .levels = {0.1F, 0.5F, 0.8F}};
  return {fmt::format("the loss {}{}{}{}", name_of(like.loss), like.weighted ? ", weighted" : "",
                      like.offset ? ", with exposure" : "", smooths ? ", smoothed" : ""),
          small_perceptron(Activation::tanh, kTargets * objective.parts()), objective};
}

std::vector<Trial> trials_for(const Workload& workload, Precision precision) {
  std::vector<Trial> trials{trial_of(workload.objective)};
  for (const Layer& layer : workload.network.layers()) {
    if (layer.kind != LayerKind::dense) trials.push_back(trial_of(layer.kind));
    if (layer.closes > 0) trials.push_back(trial_of_residual_block());
    if (layer.activation != Activation::identity) trials.push_back(trial_of(layer.activation, precision));
  }
  return trials;
}

std::vector<Trial> all_trials(Precision precision) {
  std::vector<Trial> trials{trial_of_residual_block()};
  for (size_t i = 0; i < names_of(LayerKind{}).size(); ++i) {
    if (const auto kind = static_cast<LayerKind>(i); kind != LayerKind::dense) trials.push_back(trial_of(kind));
  }
  for (size_t i = 0; i < names_of(Activation{}).size(); ++i) {
    trials.push_back(trial_of(static_cast<Activation>(i), precision));
  }
  for (size_t i = 0; i < names_of(Loss{}).size(); ++i) {
    const auto loss = static_cast<Loss>(i);
    trials.push_back(trial_of(Objective{loss}));
    trials.push_back(trial_of(Objective{loss, true, has_log_link(loss), classifies(loss) ? 0.1F : 0}));
  }
  return trials;
}

std::vector<float> trial_inputs(const Network& network) {
  const bool has_codes = network.layers().front().kind == LayerKind::lookup;
  std::vector<float> x(size_t{kRows} * kInputs);
  for (size_t i = 0; i < x.size(); ++i) {
    const uint32_t bits = Random{}.draw(Purpose::self_check, i).word[0];
    const int code = has_codes ? static_cast<int>(i % kInputs) - (kInputs - kCodes) : -1;
    x[i] = code < 0 ? signed_unit(bits) : static_cast<float>(1 + code * kEntriesOfCode + bits % kEntriesOfCode);
  }
  return x;
}

float trial_target(Loss loss, uint32_t bits) {
  if (classifies(loss)) return static_cast<float>(bits % (traits_of(loss).link == Link::softmax ? kTargets : 2));
  // These have a kink where an output meets its target, so the targets lie out of reach.
  if (traits_of(loss).aim == Aim::median) return bits % 2 == 0 ? -5 : 5;
  return 1.1F + signed_unit(bits);
}

struct Outcome {
  std::vector<float> change;  ///< of all weights, which shows a wrong gradient far better than the weights do
  std::vector<float> losses;
  std::vector<float> outputs;
};

Outcome train(const Backend& backend, const StackSpec& spec) {
  const auto engine = backend.make(spec);
  engine->initialize();
  std::vector<float> before(engine->size() * spec.network.parameters());
  engine->read(Part::weights, 0, before);

  const auto segments = collect<Segment>(engine->all_slots(), [](const size_t slot) { return Segment{slot, 4}; });
  engine->advance(segments);

  Outcome outcome{before, {}, std::vector<float>(engine->size() * kRows * spec.network.outputs())};
  engine->read(Part::weights, 0, outcome.change);
  std::ranges::transform(outcome.change, before, outcome.change.begin(), std::minus());
  for (const LossSum loss : engine->validate(engine->all_slots())) {
    outcome.losses.push_back(static_cast<float>(loss.mean()));
  }
  engine->forward(engine->all_slots(), {spec.data.x, kRows}, Mode::predicting, outcome.outputs);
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

double deviation(const Backend& backend, const Trial& trial) {
  const int targets = trial.objective.targets(trial.network.outputs());
  const int columns = trial.objective.columns_of_y(targets);
  const std::vector<float> x = trial_inputs(trial.network);
  std::vector<float> y(size_t{kRows} * columns);
  for (size_t i = 0; i < y.size(); ++i) {
    const uint32_t bits = Random{}.draw(Purpose::self_check, i).word[1];
    const bool is_target = static_cast<int>(i % columns) < targets;  // the rest are weights and offsets
    y[i] = is_target ? trial_target(trial.objective.loss, bits) : std::abs(signed_unit(bits));
  }

  StackSpec spec{trial.network, trial.objective, {kRows, x.data(), y.data(), columns}};
  for (uint32_t id = 0; const OptimizerKind kind : {OptimizerKind::sgd, OptimizerKind::adam, OptimizerKind::adamw}) {
    // A large epsilon keeps Adam from magnifying the rounding of gradients near zero.
    const Optimizer optimizer{.kind = kind, .lr = 0.02, .weight_decay = 0.01, .epsilon = 1e-3, .clip = 0.5 * id};
    spec.members.push_back({{1, id}, optimizer, 0.1 * id, 20 - id, true, {kRows}, {kRows}});
    ++id;
  }
  const Outcome actual = train(backend, spec);
  const Outcome expected = train(reference_backend(), spec);
  return std::max({relative_difference(actual.change, expected.change),
                   relative_difference(actual.losses, expected.losses),
                   relative_difference(actual.outputs, expected.outputs)});
}

double tolerance_of(const Backend& backend) { return backend.precision == Precision::tf32 ? 1e-2 : 1e-4; }

}  // namespace

CheckResult check_against_reference(const Backend& backend) {
  CheckResult result{0, tolerance_of(backend)};
  for (const Trial& trial : all_trials(backend.precision)) {
    result.deviation = std::max(result.deviation, deviation(backend, trial));
  }
  return result;
}

void require_trust(const Backend& backend, const Workload& workload) {
  static std::mutex mutex;
  static std::map<std::pair<std::string, std::string>, double> deviations;
  const std::scoped_lock lock(mutex);
  for (const Trial& trial : trials_for(workload, backend.precision)) {
    const std::pair key(backend.label(), trial.subject);
    if (!deviations.contains(key)) deviations.emplace(key, deviation(backend, trial));
    if (deviations.at(key) <= tolerance_of(backend)) continue;
    fail(
        "In a short trial of {}, {} differed from the reference by {:.2g}, and rounding explains only {:.2g}. "
        "`manyfit devices --check` tries every engine.",
        trial.subject, backend.label(), deviations.at(key), tolerance_of(backend));
  }
}

}  // namespace manyfit
