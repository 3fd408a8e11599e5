#include "tests/conformance/problem.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "lib/core/names.hpp"
#include "lib/core/vectors.hpp"

namespace manyfit::conformance {

std::ostream& operator<<(std::ostream& out, const Shape& shape) {
  out << shape.inputs;
  for (const int width : shape.hidden) out << '-' << width;
  return out << '-' << shape.outputs << " batch " << shape.batch_size << ' ' << name_of(shape.loss) << ' '
             << name_of(shape.activation);
}

std::vector<Shape> awkward_shapes() {
  return {
      {1, {}, 1, 1},
      {1, {1, 1}, 1, 3},
      {3, {}, 4, 9, Loss::cross_entropy},
      {8, {50}, 1, 32, Loss::mse, Activation::relu},
      {17, {33, 5}, 2, 17, Loss::cross_entropy, Activation::relu},
      {7, {12, 2, 25, 3, 16}, 11, 7, Loss::cross_entropy, Activation::silu},
      {67, {31}, 5, 65, Loss::mse, Activation::gelu, Activation::sigmoid},
      {16, {64, 48}, 10, 24, Loss::cross_entropy, Activation::relu},
      {4, {9}, 2, 601, Loss::mse, Activation::relu, Activation::relu},
      {45, {130}, 37, 5, Loss::mse, Activation::mish},
      {59, {113, 97}, 29, 110, Loss::mse, Activation::selu},
  };
}

std::vector<Activation> all_activations() {
  std::vector<Activation> all;
  for (const auto name : names_of(Activation{})) all.push_back(parse_choice<Activation>("activation", name));
  return all;
}

Floats random_floats(size_t count, uint64_t seed) {
  Floats values(count);
  for (size_t i = 0; i < count; ++i) values[i] = 2 * signed_unit(Random{seed}.draw(Purpose::self_check, i).word[0]);
  return values;
}

std::vector<Blueprint> layered_blueprints() {
  constexpr Activation kSmooth = Activation::silu;
  return {
      {.inputs = {.numbers = 5}, .clips_inputs = true, .hidden = {7}, .activation = kSmooth},
      {.inputs = {.numbers = 1}, .periodic = 1},
      {.inputs = {.codes = 1, .entries = 4}, .category_embedding = 1},
      {.inputs = {.numbers = 3}, .hidden = {9, 35}, .activation = kSmooth, .norm = Norm::layer, .outputs = 2},
      {.inputs = {.numbers = 4}, .hidden = {6, 19}, .activation = kSmooth, .block = Block::residual},
      {.inputs = {.numbers = 4}, .hidden = {18, 5}, .norm = Norm::layer, .block = Block::residual, .outputs = 5},
      {.inputs = {.numbers = 4}, .learned_scale = 3, .hidden = {11, 6}, .block = Block::residual},
      {{3, 2, 3, 22}, 5, true, 13, 4, 4, {17, 6}, Activation::mish, Norm::none, Block::plain, 3},
  };
}

std::vector<Objective> all_objectives() {
  std::vector<Objective> all;
  for (const auto name : names_of(Loss{})) {
    const Loss loss = parse_choice<Loss>("loss", name);
    const int quantiles = loss == Loss::quantile ? 3 : 0;
    all.push_back({.loss = loss, .quantiles = quantiles, .levels = {0.1F, 0.5F, 0.8F}});
    all.push_back(
        {loss, true, has_log_link(loss), classifies(loss) ? 0.2F : 0, 0.4F, 1.2F, quantiles, {0.3F, 0.5F, 0.6F}});
  }
  return all;
}

Problem::Problem(const Shape& shape, uint32_t members)
    : Problem(Network::perceptron(shape.inputs, shape.hidden, shape.outputs, shape.activation, shape.output_activation),
              {shape.loss}, shape.batch_size, members) {}

Problem::Problem(const Blueprint& blueprint, const Objective& objective, uint32_t batch_size, uint32_t members)
    : Problem(Network(blueprint.build()), objective, batch_size, members) {
  // Each column of codes has entries of its own.
  const auto [numbers, flags, codes, entries] = blueprint.inputs;
  for (size_t i = 0; i < x.size(); ++i) {
    const int code = static_cast<int>(i % blueprint.inputs.all()) - numbers - flags;
    if (code < 0) continue;
    const int each = (entries - 1) / codes;
    x[i] = static_cast<float>(1 + code * each) + std::floor((x[i] + 2) / 4 * static_cast<float>(each));
  }
}

Problem::Problem(const Network& network, const Objective& objective, uint32_t batch_size, uint32_t members)
    : spec{network.with_loss(objective)} {
  const uint32_t rows = (5 * batch_size + 1) / 2;
  const int targets = objective.targets(spec.network.outputs());
  const int columns = objective.columns_of_y(targets);
  const auto classes = static_cast<float>(objective.loss == Loss::cross_entropy ? spec.network.outputs() : 2);
  x = random_floats(size_t{rows} * spec.network.inputs(), 1);
  y = random_floats(size_t{rows} * columns, 2);
  for (size_t i = 0; i < y.size(); ++i) {
    const auto column = static_cast<int>(i % columns);
    if (column < targets && classifies(objective.loss)) {
      y[i] = std::floor((y[i] + 2) / 4 * classes);
    } else if (column < targets && objective.loss == Loss::gamma) {
      y[i] += 2.1F;
    } else if (column < targets ? has_log_link(objective.loss) : objective.weighted && column < 2 * targets) {
      y[i] = std::max(y[i] + 1, 0.0F);  // a quarter of them are zero
    }
  }
  spec.data = {rows, x.data(), y.data(), columns};
  for (uint32_t id = 0; id < members; ++id) {
    // A large epsilon keeps Adam from magnifying the rounding of gradients near zero.
    spec.members.push_back({{7, id}, {.lr = 0.01, .epsilon = 1e-3}, 0, batch_size, true, {rows}, {rows}});
  }
}

std::unique_ptr<Engine> Problem::start(const Backend& backend) const {
  auto engine = backend.make(spec);
  engine->initialize();
  return engine;
}

void advance_all(Engine& engine, int64_t steps) {
  std::vector<Segment> segments;
  for (const size_t slot : engine.all_slots()) segments.push_back({slot, steps});
  engine.advance(segments);
}

Floats read(Engine& engine, Part part, size_t slot) {
  Floats values(engine.network().parameters());
  engine.read(part, slot, values);
  return values;
}

Floats forward_all(Engine& engine, Inputs inputs, Mode mode) {
  Floats outputs(engine.size() * inputs.rows * engine.network().outputs());
  engine.forward(engine.all_slots(), inputs, mode, outputs);
  return outputs;
}

double distance(std::span<const float> actual, std::span<const float> expected) {
  REQUIRE(actual.size() == expected.size());
  double difference = 0;
  double size = std::numeric_limits<double>::min();
  for (size_t i = 0; i < actual.size(); ++i) {
    difference += std::pow(double{actual[i]} - expected[i], 2);
    size += std::pow(expected[i], 2);
  }
  return std::isnan(difference) ? std::numeric_limits<double>::infinity() : std::sqrt(difference / size);
}

double tolerance(const Backend& backend) { return backend.precision == Precision::tf32 ? 1e-2 : 1e-4; }

double tolerance(const Backend& backend, const Network& network) {
  const bool kinked =
      network.chain() == nullptr || std::ranges::any_of(network.chain()->layers, has_kink, &LayerKernel::activation);
  return kinked && backend.precision == Precision::tf32 ? 0.25 : tolerance(backend);
}

double neighbour_tolerance(const Backend& backend) {
  if (backend.engine == EngineKind::fused) return 0;
  if (backend.device.starts_with("cpu")) return 1e-6;
  // cuBLAS picks its kernels by the sizes and the batch count, and in TF32 some of them keep all of float32.
  return backend.precision == Precision::tf32 ? 5e-2 : 1e-5;
}

namespace {

/// Of all members' vectors: [members, ...] for each variable.
std::vector<Floats> by_variable(Engine& engine, Part part) {
  std::vector<Floats> arrays;
  for (const auto& [variable, holder, offset, size] : engine.network().places()) {
    if (holder != Network::Holder::member) continue;
    Floats& array = arrays.emplace_back();
    for (const size_t slot : engine.all_slots())
      std::copy_n(&read(engine, part, slot)[offset], size, std::back_inserter(array));
  }
  return arrays;
}

}  // namespace

void check_tapes(const Backend& backend, const std::function<std::unique_ptr<Engine>()>& start, Inputs inputs) {
  const auto engine = start();
  const Network& network = engine->network();
  const auto expect_same = [&](const Floats& actual, const Floats& expected) {
    CHECK(distance(actual, expected) <= neighbour_tolerance(backend));
  };
  std::vector<Floats> weights = by_variable(*engine, Part::weights);
  const Floats dy = random_floats(engine->size() * inputs.rows * network.outputs(), 4);
  Floats outputs(dy.size(), NAN);
  Floats by_x((inputs.shared ? 1 : engine->size()) * inputs.rows * network.inputs(), NAN);
  REQUIRE_FALSE(engine->forward_taped({.inputs = inputs, .wants_tape = false}, outputs));
  engine->backward_taped({inputs}, nullptr, dy, {.by_inputs = by_x, .adds = true});
  const std::vector<Floats> gradients = by_variable(*engine, Part::gradient);

  const auto starts = collect<const float*>(weights, [](const Floats& each) { return each.data(); });
  const Floats no_numbers(by_x.size(), NAN);
  for (const bool lends : {false, true}) {
    CAPTURE(lends);
    const auto own = start();
    const OpenPass pass{.inputs = inputs, .weights = std::span(starts).first(lends ? starts.size() : 0)};
    std::vector<Floats> by_weights = weights;
    std::vector<float*> places;
    for (Floats& each : std::span(by_weights).first(pass.weights.size())) places.push_back(each.data());
    for (const bool to_weights : {false, true}) {
      Floats found(outputs.size(), NAN);
      const std::shared_ptr<Tape> tape = own->forward_taped(pass, found);
      expect_same(found, outputs);
      OpenPass back = pass;
      if (tape) back.inputs.x = no_numbers.data();  // which shows that nothing runs forward again
      found.assign(by_x.size(), NAN);
      own->backward_taped(back, tape.get(), dy, to_weights ? Gradients{found, !lends, places} : Gradients{found});
      expect_same(found, by_x);
      if (to_weights) continue;
      own->backward_taped(pass, tape.get(), dy, {found});
      expect_same(found, by_x);
    }
    if (!lends) by_weights = by_variable(*own, Part::gradient);
    for (size_t i = 0; i < gradients.size(); ++i) expect_same(by_weights[i], gradients[i]);
  }
}

void check_training(const Backend& backend, const Problem& problem, int64_t steps) {
  const auto engine = problem.start(backend);
  const auto reference = problem.start(reference_backend());
  const auto untrained = problem.start(reference_backend());
  advance_all(*engine, steps);
  advance_all(*reference, steps);
  const std::vector<LossSum> losses = engine->validate(engine->all_slots());
  const std::vector<LossSum> expected_losses = reference->validate(engine->all_slots());

  for (const size_t slot : engine->all_slots()) {
    CAPTURE(slot);
    const auto change = [&](Engine& trained) {
      Floats weights = read(trained, Part::weights, slot);
      std::ranges::transform(weights, read(*untrained, Part::weights, slot), weights.begin(), std::minus());
      return weights;
    };
    CHECK(distance(change(*engine), change(*reference)) <= tolerance(backend, engine->network()));
    for (const Part part : {Part::first_moment, Part::second_moment}) {
      CHECK(distance(read(*engine, part, slot), read(*reference, part, slot)) <= tolerance(backend, engine->network()));
    }
    const Member& member = engine->member(slot);
    CHECK(member.step == steps);
    CHECK(member.epoch_loss.weight == Approx(reference->member(slot).epoch_loss.weight).epsilon(1e-12));
    CHECK(member.epoch_loss.sum == Approx(reference->member(slot).epoch_loss.sum).epsilon(tolerance(backend)));
    CHECK(losses[slot].weight ==
          Approx(problem.spec.network.objective().weighted ? expected_losses[slot].weight : member.valid.count)
              .epsilon(1e-12));
    CHECK(losses[slot].sum == Approx(expected_losses[slot].sum).epsilon(tolerance(backend)));
  }
}

}  // namespace manyfit::conformance
