// Every engine's gradients against finite differences of the reference's forward pass. The engines share their
// formulas, so agreeing with each other would not show a wrong derivative.
#include <algorithm>
#include <functional>
#include <numeric>

#include "lib/core/names.hpp"
#include "tests/conformance/problem.hpp"

namespace manyfit::conformance {
namespace {

/// One parameter, or all inputs.
struct Stretch {
  size_t first;
  size_t end;
};

std::vector<Stretch> tensors_of(const Network& network) {
  std::vector<Stretch> tensors;
  for (const auto& [variable, holder, offset, size] : network.places()) {
    if (holder == Network::Holder::member) tensors.push_back({offset, offset + size});
  }
  return tensors;
}

/// Of one tensor: every entry of a small one, and a spread of a large one.
struct Differences {
  std::vector<size_t> places;
  Floats slopes;
};

/// Central differences of `objective` at `point`. They take far longer than any engine, so all engines share them.
std::vector<Differences> differences_of(const std::function<double(const Floats&)>& objective, Floats point,
                                        const std::vector<Stretch>& tensors) {
  constexpr size_t kSmall = 700;
  constexpr size_t kSamples = 23;
  std::vector<Differences> all;
  for (const auto [first, end] : tensors) {
    Differences& own = all.emplace_back();
    for (size_t i = first; i < end; i += end - first <= kSmall ? 1 : 1 + (end - first) / kSamples) {
      const float centre = point[i];
      const float above = point[i] = centre + 0x1p-11F;
      const double rise = objective(point);
      const float below = point[i] = centre - 0x1p-11F;
      own.places.push_back(i);
      own.slopes.push_back(static_cast<float>((rise - objective(point)) / (above - below)));
      point[i] = centre;
    }
  }
  return all;
}

/// Each tensor is judged by its own size, so that a fault cannot hide beside larger gradients.
void check_gradient(const Floats& gradient, const std::vector<Differences>& tensors, double allowed) {
  for (const Differences& own : tensors) {
    Floats sampled;
    for (const size_t place : own.places) sampled.push_back(gradient[place]);
    INFO("the tensor from " << own.places.front());
    CHECK(distance(sampled, own.slopes) <= allowed);
  }
}

void check_backward(const Shape& shape, double dropout) {
  Problem problem(shape, 1);
  problem.spec.members[0].dropout = dropout;
  const auto reference = problem.start(reference_backend());
  const size_t rows = shape.batch_size;
  const Floats x = random_floats(rows * shape.inputs, 3);
  const Floats direction = random_floats(rows * shape.outputs, 4);

  const auto at_inputs = [&](const Floats& inputs) {
    const Floats outputs = forward_all(*reference, {inputs.data(), rows}, Mode::training);
    return std::inner_product(outputs.begin(), outputs.end(), direction.begin(), 0.0, std::plus(),
                              std::multiplies<double>());
  };
  const auto at_weights = [&](const Floats& weights) {
    reference->write(Part::weights, 0, weights);
    return at_inputs(x);
  };
  const auto by_inputs = differences_of(at_inputs, x, {{0, x.size()}});
  const auto by_weights =
      differences_of(at_weights, read(*reference, Part::weights, 0), tensors_of(reference->network()));

  for (const Backend& backend : candidates()) {
    INFO(backend.label());
    const auto engine = problem.start(backend);
    Floats input_gradient(x.size());
    engine->backward(engine->all_slots(), {x.data(), rows}, direction, input_gradient);
    // The outputs cross the seam as float32, which limits the differences' accuracy.
    check_gradient(input_gradient, by_inputs, 3e-3 + tolerance(backend));
    check_gradient(read(*engine, Part::gradient, 0), by_weights, 3e-3 + tolerance(backend));
  }
}

/// `shaken` is added to the initial weights at random, since many start at zero, where a wrong term may not show.
void check_step(Problem& problem, float shaken) {
  Member& member = problem.spec.members[0];
  member.optimizer = {.kind = OptimizerKind::sgd};
  member.train = member.valid = {member.batch_size};
  member.row_weight =
      problem.start(reference_backend())->validate(std::vector<size_t>{0})[0].weight / member.batch_size;
  const auto reference = problem.start(reference_backend());
  Floats start = read(*reference, Part::weights, 0);
  std::ranges::transform(start, random_floats(start.size(), 5), start.begin(),
                         [&](float weight, float noise) { return weight + shaken * noise / 2; });
  const auto loss = [&](const Floats& weights) {
    reference->write(Part::weights, 0, weights);
    return reference->validate(reference->all_slots())[0].mean();
  };
  const auto differences = differences_of(loss, start, tensors_of(reference->network()));

  for (const Backend& backend : candidates()) {
    INFO(backend.label());
    const auto engine = problem.start(backend);
    engine->write(Part::weights, 0, start);
    advance_all(*engine, 1);
    // After one step, SGD's velocity is the gradient.
    check_gradient(read(*engine, Part::first_moment, 0), differences, tolerance(backend));
  }
}

}  // namespace

TEST_CASE("backward matches finite differences for every activation, with and without dropout") {
  for (const Activation activation : all_activations()) {
    for (const double dropout : {0.0, 0.3}) {
      CAPTURE(name_of(activation), dropout);
      check_backward({5, {13}, 3, 3, Loss::mse, activation, activation}, dropout);
    }
  }
}

TEST_CASE("a training step follows the finite differences of its loss") {
  for (Shape shape : awkward_shapes()) {
    shape.activation = Activation::tanh;  // differences are wrong across a kink
    shape.output_activation = Activation::identity;
    CAPTURE(shape);
    Problem problem(shape, 1);
    check_step(problem, 0);
  }
}

TEST_CASE("every kind of layer follows the finite differences of the loss") {
  for (int index = 0; Blueprint blueprint : layered_blueprints()) {
    CAPTURE(index++);
    if (has_kink(blueprint.activation)) blueprint.activation = Activation::tanh;
    Problem problem(blueprint, {}, 11, 1);
    check_step(problem, 0.3F);
  }
}

TEST_CASE("every loss follows its finite differences") {
  for (const Objective& objective : all_objectives()) {
    CAPTURE(name_of(objective.loss), objective.weighted);
    Problem problem({.inputs = {.numbers = 3}, .outputs = 6}, objective, 5, 1);
    check_step(problem, 0);
  }
}

}  // namespace manyfit::conformance
