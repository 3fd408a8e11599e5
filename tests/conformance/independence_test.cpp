// A member does not know it has neighbours, and a failed one harms no other.
#include <algorithm>
#include <cmath>

#include "lib/core/parallel.hpp"
#include "tests/conformance/problem.hpp"

namespace manyfit::conformance {
namespace {

/// The weights of `slot`'s member when it trains in a stack of its own.
Floats trained_alone(const Backend& backend, const Problem& problem, size_t slot, int64_t steps) {
  StackSpec spec = problem.spec;
  spec.members = {spec.members[slot]};
  const auto engine = backend.make(spec);
  engine->initialize();
  advance_all(*engine, steps);
  return read(*engine, Part::weights, 0);
}

}  // namespace

TEST_CASE("a member trains alike alone and among others") {
  FOR_EACH_BACKEND();
  Problem problem({.activation = Activation::relu}, 8);
  for (Member& member : problem.spec.members) {
    member.dropout = 0.2;
    member.optimizer.clip = 0.5;
  }
  problem.spec.members[0].batch_size = 23;
  const auto engine = problem.start(backend);
  advance_all(*engine, 7);
  CHECK(distance(read(*engine, Part::weights, 2), trained_alone(backend, problem, 2, 7)) <=
        neighbour_tolerance(backend));
  CHECK(read(*engine, Part::weights, 2) != read(*engine, Part::weights, 3));
}

TEST_CASE("the fused CPU engine gives a row the same bits alone and among others") {
  FOR_EACH_BACKEND();
  if (!backend.device.starts_with("cpu") || backend.engine != EngineKind::fused) return;
  for (const Shape& shape : awkward_shapes()) {
    CAPTURE(shape);
    const Problem problem(shape, 1);
    const auto engine = problem.start(backend);
    Floats together = forward_all(*engine, {problem.x.data(), problem.spec.data.rows}, Mode::predicting);
    together.resize(shape.outputs);
    CHECK(forward_all(*engine, {problem.x.data(), 1}, Mode::predicting) == together);
  }
}

TEST_CASE("the thread count does not change a member, even one that is shared between threads") {
  FOR_EACH_BACKEND();
  if (!backend.device.starts_with("cpu")) return;
  Problem problem({150, {170, 131}, 3, 100, Loss::cross_entropy, Activation::sine}, 2);
  problem.spec.members[1].dropout = 0.1;
  problem.spec.members[1].optimizer.clip = 0.1;
  for (const size_t slot : {0, 1}) {
    Floats one_thread;
    Floats five_threads;
    with_threads(1, [&] { one_thread = trained_alone(backend, problem, slot, 3); });
    with_threads(5, [&] { five_threads = trained_alone(backend, problem, slot, 3); });
    CHECK(distance(five_threads, one_thread) <= neighbour_tolerance(backend));
  }
}

TEST_CASE("members that take turns on too few threads train as they do alone") {
  FOR_EACH_BACKEND();
  if (backend.engine != EngineKind::fused || !backend.device.starts_with("cpu")) return;
  const Problem problem({13, {250}, 1, 61, Loss::mse, Activation::relu}, 3);
  const auto engine = problem.start(backend);
  with_threads(2, [&] { advance_all(*engine, 40); });
  for (const size_t slot : {0, 1, 2}) {
    CHECK(read(*engine, Part::weights, slot) == trained_alone(backend, problem, slot, 40));
  }
}

TEST_CASE("a member that moves to another engine in mid-epoch goes on as if it had stayed") {
  FOR_EACH_BACKEND();
  Problem problem({}, 1);
  problem.spec.members[0].dropout = 0.2;
  const auto before = problem.start(backend);
  advance_all(*before, 4);
  const auto after = backend.make(problem.spec);
  after->member(0) = before->member(0);
  for (const Part part : {Part::weights, Part::first_moment, Part::second_moment}) {
    after->write(part, 0, read(*before, part, 0));
  }
  advance_all(*after, 1);
  advance_all(*after, 3);
  const double rounding = backend.precision == Precision::fp64 ? 1e-6 : 0;  // state crosses the seam as float32
  CHECK(distance(read(*after, Part::weights, 0), trained_alone(backend, problem, 0, 8)) <=
        neighbour_tolerance(backend) + rounding);
}

TEST_CASE("a member that diverges shows it in its loss, and harms no other") {
  FOR_EACH_BACKEND();
  Problem problem({.activation = Activation::leaky_relu}, 4);
  problem.spec.members[1].optimizer = {.kind = OptimizerKind::sgd, .lr = 1e6};
  const auto engine = problem.start(backend);
  advance_all(*engine, 9);
  CHECK_FALSE(std::isfinite(engine->member(1).epoch_loss.sum));
  for (const size_t slot : {0, 2, 3}) {
    CHECK(distance(read(*engine, Part::weights, slot), trained_alone(backend, problem, slot, 9)) <=
          neighbour_tolerance(backend));
  }
}

TEST_CASE("a NaN weight reaches the loss through every activation") {
  FOR_EACH_BACKEND();
  for (const Activation activation : all_activations()) {
    const Problem problem({.loss = Loss::cross_entropy, .activation = activation}, 1);
    const auto engine = problem.start(backend);
    Floats weights = read(*engine, Part::weights, 0);
    weights[0] = NAN;
    engine->write(Part::weights, 0, weights);
    CHECK(std::isnan(engine->validate(engine->all_slots())[0].sum));
  }
}

}  // namespace manyfit::conformance
