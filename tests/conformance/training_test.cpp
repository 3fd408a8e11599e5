// Whole segments against the float64 reference.
#include <algorithm>

#include "lib/core/names.hpp"
#include "lib/engine/self_check.hpp"
#include "tests/conformance/problem.hpp"

namespace manyfit::conformance {

TEST_CASE("training matches the reference at awkward sizes") {
  FOR_EACH_BACKEND();
  for (const Shape& shape : awkward_shapes()) {
    CAPTURE(shape);
    Problem problem(shape);
    problem.spec.members[1].dropout = 0.25;
    problem.spec.members[2].optimizer.clip = 0.1;
    check_training(backend, problem, 4);
  }
}

TEST_CASE("training matches the reference for one hidden layer and every small count of inputs") {
  FOR_EACH_BACKEND();
  if (!backend.device.starts_with("cpu")) return;  // no other has kernels for each count
  for (int inputs = 1; inputs <= 17; ++inputs) {
    for (const int outputs : {1, 2}) {
      const Shape shape{inputs,
                        {7 * inputs + outputs},
                        outputs,
                        5U * inputs,
                        inputs % 2 < outputs - 1 ? Loss::cross_entropy : Loss::mse,
                        Activation::relu};
      CAPTURE(shape);
      Problem problem(shape);
      const std::vector<Rescale> rescale(inputs + outputs, {0.5F, 0.25F});
      if (shape.loss == Loss::mse) problem.spec.members[0].rescale = rescale.data();
      problem.spec.members[1].optimizer = {.kind = OptimizerKind::sgd, .lr = 0.1, .weight_decay = 0.1};
      problem.spec.members[2].optimizer.clip = 0.1;
      check_training(backend, problem, 4);
    }
  }
}

TEST_CASE("training matches the reference for layers too large for the cache") {
  FOR_EACH_BACKEND();
  if (!backend.device.starts_with("cpu")) return;  // no other packs them
  check_training(backend, Problem({20, {141, 131}, 3, 237}, 1), 3);
}

TEST_CASE("training matches the reference for every activation") {
  FOR_EACH_BACKEND();
  for (const Activation activation : all_activations()) {
    CAPTURE(name_of(activation));
    check_training(backend, Problem({.loss = Loss::cross_entropy, .activation = activation}, 1), 4);
  }
}

TEST_CASE("training matches the reference for every kind of layer") {
  FOR_EACH_BACKEND();
  for (uint32_t index = 0; const Blueprint& blueprint : layered_blueprints()) {
    CAPTURE(index);
    Problem problem(blueprint, {}, index++ == 6 ? 261 : 19, 2);
    problem.spec.members[0].dropout = 0.25;
    problem.spec.members[1].optimizer.clip = 0.1;
    check_training(backend, problem, 3);
  }
}

TEST_CASE("training matches the reference for every loss") {
  FOR_EACH_BACKEND();
  for (const Objective& objective : all_objectives()) {
    CAPTURE(name_of(objective.loss), objective.weighted);
    const uint32_t batch_size = objective.loss == Loss::poisson ? 261 : 13;
    const Problem problem({.inputs = {.numbers = 3}, .outputs = 6}, objective, batch_size, 1);
    // The slope of these jumps at the target, as a kink's does.
    if (backend.precision == Precision::tf32 && (objective.loss == Loss::mae || objective.loss == Loss::quantile))
      continue;
    check_training(backend, problem, 3);
  }
}

TEST_CASE("a batch without weight teaches nothing") {
  FOR_EACH_BACKEND();
  Problem problem({.inputs = {.numbers = 3}}, {.weighted = true}, 4, 1);
  for (size_t i = 1; i < problem.y.size(); i += 2) problem.y[i] = 0;
  const auto engine = problem.start(backend);
  const Floats before = read(*engine, Part::weights, 0);
  advance_all(*engine, 2);
  CHECK(read(*engine, Part::weights, 0) == before);
}

TEST_CASE("members of one stack may differ in every setting") {
  FOR_EACH_BACKEND();
  Problem problem({}, 12);
  for (uint32_t i = 0; Member & member : problem.spec.members) {
    member.optimizer.kind = static_cast<OptimizerKind>(i % 3);
    member.optimizer.schedule = {static_cast<ScheduleKind>(i % 5), 8, i % 3, 3, 0.5};
    member.optimizer.lr = 0.005 * (1 + i);
    member.optimizer.weight_decay = i % 2 * 0.1;
    member.optimizer.momentum = member.optimizer.beta1 = 0.08 * i;
    member.optimizer.beta2 = 0.99 - 0.02 * i;
    member.optimizer.clip = i % 5 * 0.2;
    member.dropout = i % 4 * 0.1;
    member.dropout_fade = i % 3 * 3;
    member.batch_size = 1 + 3 * i;
    member.shuffle = i % 6 != 0;
    member.random.seed += uint64_t{i} << 33;
    ++i;
  }
  check_training(backend, problem, 8);
}

TEST_CASE("each member has its own rows, and no others reach it") {
  FOR_EACH_BACKEND();
  Problem problem({});
  const std::vector<uint32_t> repeats{3, 3, 24, 9, 9, 9, 1, 0, 17, 5, 5};
  const std::vector<uint32_t> few{20, 2, 11};
  std::vector<Member>& members = problem.spec.members;
  members[0].train = members[1].valid = {11, repeats.data()};
  members[1].train = members[0].valid = {3, few.data()};
  members[2].train = {1};
  members[2].valid = {};
  std::fill_n(&problem.x[size_t{4} * 5], 5, NAN);  // a row that none of them has
  check_training(backend, problem, 5);
}

TEST_CASE("the halves of the validation rows are validated apart") {
  FOR_EACH_BACKEND();
  Problem problem({}, 3);
  const std::vector<uint32_t> rows{3, 24, 9, 1, 0, 17, 5};
  std::vector<Member>& members = problem.spec.members;
  for (Member& member : members) member.random = members[0].random;
  members[0].valid = {7, rows.data()};
  members[0].first_half = 3;
  members[1].valid = {3, rows.data()};
  members[2].valid = {4, rows.data() + 3};
  const auto engine = problem.start(backend);
  for (const auto& [half, twin] : {std::pair{Half::first, 1}, {Half::second, 2}}) {
    engine->member(0).validates_on = half;
    const std::vector<LossSum> losses = engine->validate(engine->all_slots());
    CHECK(losses[0].weight == losses[twin].weight);
    CHECK(losses[0].sum == Approx(losses[twin].sum).epsilon(tolerance(backend)));
  }
}

TEST_CASE("a batch's step grows with its weight, against that of the member's usual row") {
  FOR_EACH_BACKEND();
  const auto first_step = [&](float times, double row_weight) {
    Problem problem({.inputs = {.numbers = 3}, .outputs = 1}, {.weighted = true}, 10, 1);
    for (size_t weight = 1; weight < problem.y.size(); weight += 2) problem.y[weight] *= times;
    problem.spec.members[0].optimizer = {.kind = OptimizerKind::sgd, .lr = 0.1};
    problem.spec.members[0].row_weight = row_weight;
    const auto engine = problem.start(backend);
    Floats step = read(*engine, Part::weights, 0);
    advance_all(*engine, 1);
    std::ranges::transform(step, read(*engine, Part::weights, 0), step.begin(), std::minus());
    return step;
  };
  CHECK(distance(first_step(4, 4), first_step(1, 1)) <= tolerance(backend));
  CHECK(distance(first_step(4, 1), first_step(1, 1)) == Approx(3).epsilon(0.01));
}

TEST_CASE("a member with scaling of its own trains as on a scaled copy of the data") {
  FOR_EACH_BACKEND();
  Problem problem({}, 2);
  Problem scaled({}, 2);
  std::vector<Rescale> rescale(5 + 3);
  for (float value = 0.5F; Rescale & column : rescale) column = {value += 0.125F, 0.25F};
  problem.spec.members[1].rescale = rescale.data();
  for (size_t i = 0; i < scaled.x.size(); ++i) scaled.x[i] = scaled.x[i] * rescale[i % 5].scale + rescale[i % 5].shift;
  for (size_t i = 0; i < scaled.y.size(); ++i) {
    scaled.y[i] = scaled.y[i] * rescale[5 + i % 3].scale + rescale[5 + i % 3].shift;
  }
  check_training(backend, problem, 4);

  const auto engine = problem.start(backend);
  const auto on_copy = scaled.start(backend);
  CHECK(engine->validate(engine->all_slots())[1].sum ==
        Approx(on_copy->validate(engine->all_slots())[1].sum).epsilon(tolerance(backend)));
}

TEST_CASE("segments may differ in length, and leave the members they omit alone") {
  FOR_EACH_BACKEND();
  const Problem problem({}, 4);
  const auto engine = problem.start(backend);
  const auto reference = problem.start(reference_backend());
  const Floats untouched = read(*engine, Part::weights, 1);
  const std::vector<Segment> segments{{3, 7}, {0, 2}, {2, 0}};
  for (Engine* each : {engine.get(), reference.get()}) {
    each->advance({});
    each->advance(segments);
  }
  for (const size_t slot : engine->all_slots()) {
    CHECK(engine->member(slot).step == reference->member(slot).step);
    CHECK(distance(read(*engine, Part::weights, slot), read(*reference, Part::weights, slot)) <= tolerance(backend));
  }
  CHECK(read(*engine, Part::weights, 1) == untouched);

  const std::vector<size_t> some{3, 1};
  CHECK(engine->validate(some)[0].sum == Approx(reference->validate(some)[0].sum).epsilon(tolerance(backend)));
}

TEST_CASE("a setting that changes between segments takes effect") {
  FOR_EACH_BACKEND();
  const Problem problem({}, 1);
  const auto engine = problem.start(backend);
  advance_all(*engine, 2);
  const Floats before = read(*engine, Part::weights, 0);
  engine->member(0).optimizer.lr = 0;
  advance_all(*engine, 2);
  CHECK(read(*engine, Part::weights, 0) == before);
}

TEST_CASE("best weights are kept for the members named") {
  FOR_EACH_BACKEND();
  const Problem problem({});
  const auto engine = problem.start(backend);
  const Floats initial = read(*engine, Part::weights, 0);
  engine->keep_best(engine->all_slots());
  advance_all(*engine, 2);
  const Floats later = read(*engine, Part::weights, 2);
  engine->keep_best(std::vector<size_t>{2});
  advance_all(*engine, 2);
  CHECK(read(*engine, Part::best_weights, 0) == initial);
  CHECK(read(*engine, Part::best_weights, 2) == later);
}

TEST_CASE("the check that users run passes") {
  FOR_EACH_BACKEND();
  CHECK_NOTHROW(require_trust(backend, {Network::perceptron(1, {}, 1, Activation::relu)}));
}

}  // namespace manyfit::conformance
