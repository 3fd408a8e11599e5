// What a stack may ask of an engine beside plain training: an average, parameter groups, records, vectors of its own
// and other epochs.
#include <algorithm>
#include <cmath>

#include "lib/engine/host_vectors.hpp"
#include "lib/engine/replicas.hpp"
#include "tests/conformance/graph_problem.hpp"

namespace manyfit::conformance {
namespace {

/// It has the CPU's pass for one hidden layer, and the GPU's resident form.
const Shape kShallow{8, {50}, 1, 32, Loss::mse, Activation::relu};

/// The fused CPU engine keeps its weights in another order than they were declared in.
graph::Graph reordered_graph() {
  graph::Graph graph;
  const graph::Tensor gain = graph.parameter("gain", {5}, {.mean = 1});
  const graph::Tensor bias = graph.parameter("bias", {7}, {.uniform = 1});
  const graph::Tensor seen = graph.state("seen", {});
  const graph::Tensor in_out = graph.parameter("in_out", {5, 7}, {.uniform = 1});
  const graph::Tensor y =
      graph.dense("out", relu(matmul(graph.input("x", {graph::kRows, 5}) * gain, in_out) + bias), 2);
  graph.update(seen, seen + 1);
  graph.output(y);
  graph.loss(mean(square(y - graph.input("y", {graph::kRows, 2}))));
  return graph;
}

/// Records what depends on the data alone, by row, as a total and as a constant, and then its own loss.
graph::Graph recording_graph(bool has_total) {
  graph::Graph graph;
  const graph::Tensor x = graph.input("x", {graph::kRows, 1});
  const graph::Tensor loss = square(graph.dense("layer", x, 1) - 1);
  graph.record("x", x);
  graph.record("square", has_total ? mean(square(x)) : square(x));
  graph.record("training", graph.training());
  graph.record("again", loss);
  graph.output(loss);
  graph.loss(loss);
  return graph;
}

/// Takes the records, which must be those of every row, `times` over.
void check_records(Engine& engine, const Dataset& data, size_t slot, double times, bool training, double loss) {
  double sum = 0;
  double squares = 0;
  for (const double x : std::span(data.x.floats, data.rows)) {
    sum += x;
    squares += x * x;
  }
  const std::span records = engine.records(slot);
  const std::vector<double> expected{times * sum, times * squares, training ? times * data.rows : 0, loss};
  CHECK_THAT(std::vector(records.begin(), records.end()), Catch::Matchers::Approx(expected).epsilon(1e-5).margin(1e-4));
  std::ranges::fill(records, 0);
}

void check_recording(const Backend& backend, const GraphProblem& problem) {
  INFO(backend.label());
  const auto engine = problem.start(backend);
  const std::vector<size_t> slots{2, 0};
  for (int round = 0; round < 2; ++round) {
    const std::vector<LossSum> losses = engine->validate(slots);
    for (size_t i = 0; i < slots.size(); ++i)
      check_records(*engine, problem.spec.data, slots[i], 1, false, losses[i].sum);

    std::vector<Segment> segments;
    for (const size_t slot : engine->all_slots()) {
      engine->member(slot).epoch_loss = {};
      segments.push_back({slot, engine->member(slot).steps_per_epoch() * static_cast<int64_t>(slot)});
    }
    engine->advance(segments);
    for (const size_t slot : engine->all_slots())
      check_records(*engine, problem.spec.data, slot, slot, true, engine->member(slot).epoch_loss.sum);
  }
}

}  // namespace

TEST_CASE("RMSprop and Nadam match the reference") {
  FOR_EACH_BACKEND();
  for (const Shape& shape : {Shape{}, kShallow}) {
    CAPTURE(shape);
    Problem problem(shape, 4);
    for (int i = 0; Member & member : problem.spec.members) {
      member.optimizer.kind = i % 2 == 0 ? OptimizerKind::rmsprop : OptimizerKind::nadam;
      member.optimizer.epsilon = 0.1;
      member.optimizer.momentum = member.optimizer.weight_decay = member.optimizer.clip = i++ < 2 ? 0 : 0.3;
    }
    check_training(backend, problem, 4);
  }
}

TEST_CASE("the average follows the weights, and is what validation, keep_best and prediction take") {
  FOR_EACH_BACKEND();
  const Problem chain(kShallow, 2);
  const graph::Graph graph = reordered_graph();
  const GraphProblem other(graph, 9, 2);
  for (StackSpec spec : {chain.spec, other.spec}) {
    const auto plain = reference_backend().make(spec);
    spec.members[1].optimizer.average = 0.75;
    const auto engine = backend.make(spec);
    engine->initialize();
    CHECK(read(*engine, Part::average, 1) == read(*engine, Part::weights, 1));

    Floats expected(spec.network.parameters());
    const Inputs x{spec.data.x, 3};
    for (int step = 0; step < 4; ++step) {
      if (step < 3) {
        advance_all(*engine, 1);
      } else {
        engine->backward(engine->all_slots(), x, forward_all(*engine, x, Mode::training), {});
        engine->apply(engine->all_slots());
      }
      const Floats weights = read(*engine, Part::weights, 1);
      for (size_t i = 0; i < weights.size(); ++i)
        expected[i] = step == 0 || i >= spec.network.trained() ? weights[i] : 0.75F * expected[i] + 0.25F * weights[i];
      CHECK(distance(read(*engine, Part::average, 1), expected) <= 1e-6);
      CHECK(read(*engine, Part::average, 0) == read(*engine, Part::weights, 0));
    }
    engine->keep_best(engine->all_slots());
    CHECK(read(*engine, Part::best_weights, 1) == read(*engine, Part::average, 1));

    // So far from the weights that no rounding can hide which of them is taken.
    std::ranges::transform(expected, expected.begin(), std::negate());
    engine->write(Part::average, 1, expected);
    for (const size_t slot : {0, 1}) plain->write(Part::weights, slot, read(*engine, Part::average, slot));
    CHECK(engine->validate(engine->all_slots())[1].sum ==
          Approx(plain->validate(plain->all_slots())[1].sum).epsilon(tolerance(backend)));
    CHECK(distance(forward_all(*engine, x, Mode::predicting), forward_all(*plain, x, Mode::predicting)) <=
          tolerance(backend));
    plain->write(Part::weights, 1, read(*engine, Part::weights, 1));
    CHECK(distance(forward_all(*engine, x, Mode::training), forward_all(*plain, x, Mode::training)) <=
          tolerance(backend));
  }
}

TEST_CASE("an average changes no member's steps") {
  for (const Backend& backend : general_candidates()) {
    INFO(backend.label());
    Problem problem(kShallow, 2);
    const auto plain = problem.start(backend);
    problem.spec.members[1].optimizer.average = 0.5;
    const auto beside = problem.start(backend);
    advance_all(*plain, 5);
    advance_all(*beside, 5);
    CHECK(distance(read(*beside, Part::average, 0), read(*plain, Part::weights, 0)) <= neighbour_tolerance(backend));
    CHECK(distance(read(*beside, Part::weights, 1), read(*plain, Part::weights, 1)) <= tolerance(backend));
  }
}

TEST_CASE("each group of parameters steps with its own rate and decay") {
  FOR_EACH_BACKEND();
  const Problem chain({}, 2);
  const graph::Graph graph = reordered_graph();
  const GraphProblem other(graph, 9, 2);
  REQUIRE(other.spec.network.is_reordered());
  for (StackSpec spec : {chain.spec, other.spec}) {
    spec.groups = {3, {0, 1, 0, 2, 1, 0}, {{}, {.lr = 0}, {0.5, 0.25}, {.weight_decay = 1}, {.lr = 0.3}, {}}};
    for (Member& member : spec.members) member.optimizer = {OptimizerKind::sgd, 0.1, 0.5, 0};
    const std::vector<GroupSettings> settled{{0.1, 0.5}, {0, 0.5}, {0.5, 0.25}, {0.1, 1}, {0.3, 0.5}, {0.1, 0.5}};
    const auto engine = backend.make(spec);
    engine->initialize();
    const std::vector before{read(*engine, Part::weights, 0), read(*engine, Part::weights, 1)};

    // The open step has a gradient of zero here, so decay is all that it does.
    const Floats none(size_t{2} * spec.network.outputs());
    engine->backward(engine->all_slots(), {spec.data.x, 1}, none, {});
    engine->apply(engine->all_slots());
    const std::vector decayed{read(*engine, Part::weights, 0), read(*engine, Part::weights, 1)};
    advance_all(*engine, 1);

    for (const size_t slot : engine->all_slots()) {
      const Floats velocity = read(*engine, Part::first_moment, slot);
      const Floats after = read(*engine, Part::weights, slot);
      for (size_t variable = 0; const Network::Place& place : spec.network.places()) {
        if (place.holder != Network::Holder::member) continue;
        const auto [lr, decay] = settled[3 * slot + spec.groups.of_variable[variable++]];
        CAPTURE(slot, place.variable->name);
        for (size_t i = place.offset; i < std::min(place.offset + place.size, spec.network.trained()); ++i) {
          CHECK(decayed[slot][i] == Approx(before[slot][i] * (1 - lr * decay)).margin(1e-6));
          CHECK(after[i] == Approx(decayed[slot][i] - lr * velocity[i]).margin(1e-6));
        }
      }
    }
  }
}

TEST_CASE("records are sums over the rows, in training, in validation and in shards") {
  FOR_EACH_BACKEND();
  if (backend.precision == Precision::tf32) return;  // nothing here is a product
  for (const bool in_shards : {false, true}) {
    if (in_shards && backend.is_gpu() && backend.engine == EngineKind::fused) continue;
    const graph::Graph graph = recording_graph(!in_shards);
    GraphProblem problem(graph, 300, 3);
    problem.spec.members[1].batch_size = 130;
    for (Member& member : problem.spec.members) member.sums_across_epochs = true;
    check_recording(in_shards ? replicate({backend, backend}, {.rows = {{0, 7}, {7, 293}}}) : backend, problem);
  }
}

TEST_CASE("an engine that borrows works in the caller's vectors, and any other leaves them alone") {
  FOR_EACH_BACKEND();
  const graph::Graph graph = reordered_graph();
  GraphProblem problem(graph, 9, 2);
  const auto own = problem.start(backend);
  const size_t length = problem.spec.network.parameters();
  HostVectors<float> vectors(2, length);
  problem.spec.lent = [&](Part part, size_t slot) { return vectors.of(part, slot); };
  const auto engine = problem.start(backend);
  CHECK(engine->borrows() == (!backend.is_gpu() && backend.precision == Precision::fp32));
  advance_all(*own, 3);
  advance_all(*engine, 3);
  for (const Part part : {Part::weights, Part::first_moment}) {
    CHECK(read(*engine, part, 1) == read(*own, part, 1));
    CHECK(Floats(vectors.of(part, 1), vectors.of(part, 1) + length) ==
          (engine->borrows() ? read(*own, part, 1) : Floats(length)));
  }
}

TEST_CASE(
    "a matrix declared as inputs by outputs trains the same, where it is transposed in squares and at their edges") {
  FOR_EACH_BACKEND();
  graph::Graph graph;
  const graph::Tensor in_out = graph.parameter("in_out", {37, 21}, {.uniform = 0.2});
  const graph::Tensor y =
      matmul(graph.input("x", {graph::kRows, 37}), in_out) + graph.parameter("bias", {21}, {.uniform = 1});
  graph.output(y);
  graph.loss(mean(square(y - graph.input("y", {graph::kRows, 21}))));
  GraphProblem problem(graph, 9);
  REQUIRE(problem.spec.network.is_reordered());
  problem.check(backend);
}

TEST_CASE("an epoch may leave out its short batch, and the loss may add up across epochs") {
  FOR_EACH_BACKEND();
  Problem problem({.batch_size = 10}, 4);  // of 25 rows
  for (int i = 0; Member & member : problem.spec.members) {
    member.drops_last = i % 2 == 1;
    member.sums_across_epochs = i++ >= 2;
  }
  check_training(backend, problem, 5);
  const auto engine = problem.start(backend);
  advance_all(*engine, 2);
  advance_all(*engine, 3);
  for (size_t slot = 0; const double rows : {20, 10, 45, 50}) CHECK(engine->member(slot++).epoch_loss.weight == rows);
}

}  // namespace manyfit::conformance
