// forward, backward and apply.
#include <algorithm>
#include <cmath>

#include "lib/core/names.hpp"
#include "tests/conformance/problem.hpp"

namespace manyfit::conformance {

TEST_CASE("an open step matches the reference for every kind of layer") {
  FOR_EACH_BACKEND();
  for (const Blueprint& blueprint : layered_blueprints()) {
    const Problem problem(blueprint, {}, 7, 1);
    const Inputs inputs{problem.x.data(), problem.spec.data.rows};
    const auto run = [&](const Backend& on) {
      const auto engine = problem.start(on);
      const Floats outputs = forward_all(*engine, inputs, Mode::predicting);
      Floats input_gradient(problem.x.size(), NAN);
      for (int time = 0; time < 2; ++time)
        engine->backward(engine->all_slots(), inputs, random_floats(outputs.size(), 4), input_gradient);
      return std::vector{outputs, input_gradient, read(*engine, Part::gradient, 0)};
    };
    const std::vector<Floats> actual = run(backend);
    for (size_t i = 0; const Floats& expected : run(reference_backend())) {
      CHECK(distance(actual[i++], expected) <= tolerance(backend, problem.spec.network));
    }
  }
}

TEST_CASE("an open step matches the reference, on shared inputs and on one batch each") {
  FOR_EACH_BACKEND();
  for (bool shared = true; const Shape& shape : awkward_shapes()) {
    shared = !shared;
    CAPTURE(shape, shared);
    Problem problem(shape);
    problem.spec.data = {};
    problem.spec.members[2].dropout = 0.2;
    problem.spec.members[2].optimizer.clip = 0.5;
    for (Member& member : problem.spec.members) member.train = member.valid = {};
    const std::vector<size_t> slots{2, 0};
    const size_t rows = shape.batch_size;
    const Floats x = random_floats((shared ? 1 : 2) * rows * shape.inputs, 3);
    const Floats direction = random_floats(2 * rows * shape.outputs, 4);
    const Inputs inputs{x.data(), rows, shared};

    const auto run = [&](const Backend& on) {
      const auto engine = problem.start(on);
      Floats predicted(direction.size(), NAN);
      Floats trained_on(direction.size(), NAN);
      Floats input_gradient(2 * rows * shape.inputs, NAN);
      engine->forward(slots, inputs, Mode::predicting, predicted);
      engine->forward(slots, inputs, Mode::training, trained_on);
      engine->backward(slots, inputs, direction, input_gradient);
      engine->backward(slots, inputs, direction, {});  // gradients add up
      const Floats gradient = read(*engine, Part::gradient, 2);
      engine->apply(slots);
      CHECK(engine->member(2).step == 1);
      CHECK(engine->member(1).step == 0);
      CHECK(read(*engine, Part::gradient, 2) == Floats(gradient.size()));
      return std::vector{predicted,
                         trained_on,
                         input_gradient,
                         gradient,
                         read(*engine, Part::first_moment, 0),
                         read(*engine, Part::weights, 2)};
    };
    const std::vector<Floats> actual = run(backend);
    const std::vector<Floats> expected = run(reference_backend());
    for (size_t result = 0; result < actual.size(); ++result) {
      CAPTURE(result);
      CHECK(distance(actual[result], expected[result]) <= tolerance(backend, problem.spec.network));
    }
  }
}

TEST_CASE("a tape and lent weights change no gradient") {
  FOR_EACH_BACKEND();
  for (const auto& [rows, shared] : {std::pair<uint32_t, bool>{37, false}, {backend.is_gpu() ? 5 : 600, true}}) {
    CAPTURE(rows);
    Problem problem(Shape{.hidden = {40, 19}, .batch_size = rows, .activation = Activation::relu}, shared ? 7 : 2);
    problem.spec.members[1].dropout = 0.2;
    const Inputs inputs{problem.x.data(), rows, shared};
    check_tapes(
        backend, [&] { return problem.start(backend); }, inputs);

    const auto engine = problem.start(backend);
    Floats outputs(engine->size() * rows * engine->network().outputs());
    const bool keeps_tapes = !backend.is_gpu() && backend.engine == EngineKind::fused;
    CHECK((engine->forward_taped({inputs}, outputs) != nullptr) == keeps_tapes);
    CHECK(outputs == forward_all(*engine, inputs, Mode::training));

    Floats each(engine->size() * rows * engine->network().inputs());
    Floats expected(shared ? each.size() / engine->size() : each.size());
    Floats found(expected.size(), NAN);
    engine->backward(engine->all_slots(), inputs, outputs, each);
    for (size_t i = 0; i < each.size(); ++i) expected[i % expected.size()] += each[i];
    engine->backward_taped({inputs}, nullptr, outputs, {found});
    CHECK(distance(found, expected) <= tolerance(backend));
  }
}

TEST_CASE("an open step with the same loss equals a step of a segment") {
  FOR_EACH_BACKEND();
  const Shape shape;
  Problem problem(shape, 1);
  problem.spec.members[0].shuffle = false;
  problem.spec.members[0].dropout = 0.3;
  const auto whole = problem.start(backend);
  const auto opened = problem.start(backend);
  advance_all(*whole, 2);

  for (size_t first = 0; first < size_t{2} * shape.batch_size; first += shape.batch_size) {
    const Inputs inputs{&problem.x[first * shape.inputs], shape.batch_size};
    Floats gradient = forward_all(*opened, inputs, Mode::training);
    for (size_t i = 0; i < gradient.size(); ++i) {
      gradient[i] = 2 * (gradient[i] - problem.y[first * shape.outputs + i]) / static_cast<float>(gradient.size());
    }
    opened->backward(opened->all_slots(), inputs, gradient, {});
    opened->apply(opened->all_slots());
  }
  CHECK(distance(read(*opened, Part::first_moment, 0), read(*whole, Part::first_moment, 0)) <= tolerance(backend));
}

TEST_CASE("activations and their slopes are accurate far from zero too") {
  FOR_EACH_BACKEND();
  Floats x;
  for (int i = -160; i <= 160; ++i) x.push_back(static_cast<float>(i) / 16);
  for (const float far : {15.0F, 21.0F, 50.0F, 90.0F, 200.0F, 0x1p12F, 0x1p-20F}) x.insert(x.end(), {far, -far});
  const Floats ones(x.size(), 1);

  for (const Activation activation : all_activations()) {
    const auto run = [&](const Backend& on) {
      const auto engine = on.make({Network::perceptron(1, {}, 1, activation, activation), {}, {Member{}}});
      engine->write(Part::weights, 0, Floats{1, 0});
      Floats results = forward_all(*engine, {x.data(), x.size()}, Mode::predicting);
      results.resize(2 * x.size());
      engine->backward(engine->all_slots(), {x.data(), x.size()}, ones, std::span(results).subspan(x.size()));
      return results;
    };
    const Floats actual = run(backend);
    const Floats expected = run(reference_backend());
    size_t wrong = 0;
    for (size_t i = 0; i < actual.size(); ++i) {
      const double allowed = (backend.precision == Precision::tf32 ? 1e-3 : 1e-6) * (1 + std::abs(expected[i]));
      if (!(std::abs(actual[i] - expected[i]) <= allowed)) {
        UNSCOPED_INFO("at " << x[i % x.size()] << ": " << actual[i] << " for " << expected[i]);
        ++wrong;
      }
    }
    CAPTURE(name_of(activation));
    CHECK(wrong == 0);
  }
}

TEST_CASE("dropout masks differ between members, repeat on a rerun, and are off in prediction") {
  FOR_EACH_BACKEND();
  Problem problem({}, 2);
  for (Member& member : problem.spec.members) member.dropout = 0.5;
  const auto engine = problem.start(backend);
  engine->write(Part::weights, 1, read(*engine, Part::weights, 0));
  const Inputs inputs{problem.x.data(), 10};
  const auto members_agree = [](const Floats& out) { return std::equal(out.begin(), out.begin() + 30, &out[30]); };

  const Floats dropped = forward_all(*engine, inputs, Mode::training);
  CHECK_FALSE(members_agree(dropped));
  CHECK(forward_all(*engine, inputs, Mode::training) == dropped);
  CHECK(members_agree(forward_all(*engine, inputs, Mode::predicting)));
  ++engine->member(0).step;
  CHECK(forward_all(*engine, inputs, Mode::training) != dropped);
}

}  // namespace manyfit::conformance
