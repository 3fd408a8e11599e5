// Cases beyond the conformance suite that reach each path of the CUDA engines. They run on the emulator and on a GPU.
#include <thread>

#include "lib/core/random.hpp"
#include "tests/conformance/problem.hpp"

namespace manyfit::conformance {
namespace {

void vary_members(Problem& problem) {
  problem.spec.members[1].dropout = 0.25;
  problem.spec.members[2].optimizer.clip = 0.1;
}

}  // namespace

TEST_CASE("networks that fill a block match the reference", "[large]") {
  FOR_EACH_BACKEND();
  const Shape shape =
      GENERATE(Shape{64, {64, 64}, 10, 64, Loss::cross_entropy},  // all on chip, if no member clips
               Shape{100, {140}, 20, 150, Loss::mse},          // moments and gradient off chip, and a batch in chunks
               Shape{300, {70}, 3, 40, Loss::cross_entropy});  // rows wider than a warp of quads
  CAPTURE(shape);
  Problem problem(shape);
  check_training(backend, Problem(shape, 1), 2);
  vary_members(problem);
  check_training(backend, problem, 3);
}

TEST_CASE("a small team, a large one and several to a block all match the reference", "[small]") {
  FOR_EACH_BACKEND();
  for (const Shape& shape : {Shape{3, {6}, 2, 5}, Shape{12, {40, 17}, 3, 33, Loss::cross_entropy}}) {
    CAPTURE(shape);
    Problem problem(shape, shape.inputs == 3 ? 6 : 3);
    vary_members(problem);
    check_training(backend, problem, 3);
  }
}

TEST_CASE("batches, validation rows and a caller's rows may be longer than a pass", "[small]") {
  FOR_EACH_BACKEND();
  Problem problem({3, {9}, 2, 430});
  vary_members(problem);
  check_training(backend, problem, 1);

  const Inputs inputs{problem.x.data(), problem.spec.data.rows};
  const auto run = [&](const Backend& on) {
    const auto engine = problem.start(on);
    Floats results = forward_all(*engine, inputs, Mode::training);
    Floats input_gradient(engine->size() * problem.x.size());
    engine->backward(engine->all_slots(), inputs, results, input_gradient);
    return std::vector{results, input_gradient, read(*engine, Part::gradient, 1)};
  };
  const std::vector<Floats> actual = run(backend);
  const std::vector<Floats> expected = run(reference_backend());
  for (size_t i = 0; i < actual.size(); ++i) CHECK(distance(actual[i], expected[i]) <= tolerance(backend));
}

TEST_CASE("a segment may cross many epochs", "[small]") {
  FOR_EACH_BACKEND();
  Problem problem({3, {40}, 2, 20}, 1);
  problem.spec.members[0].optimizer.schedule = {ScheduleKind::cosine, 40};
  check_training(backend, problem, 35);
}

TEST_CASE("a member's weights do not depend on how its neighbours shape the work") {
  FOR_EACH_BACKEND();
  Problem problem({10, {40, 24}, 3, 200}, 1);
  problem.spec.members[0].batch_size = 150;
  problem.spec.members[0].dropout = 0.1;
  problem.spec.members[0].optimizer.clip = 0.05;
  const auto alone = problem.start(backend);
  advance_all(*alone, 3);

  // A larger batch moves the ends of chunks, and makes teams larger.
  problem.spec.members.resize(5, problem.spec.members[0]);
  problem.spec.members[1].batch_size = 200;
  const auto among = problem.start(backend);
  among->advance(std::vector<Segment>{{1, 1}, {0, 3}});
  CHECK(distance(read(*among, Part::weights, 0), read(*alone, Part::weights, 0)) <= neighbour_tolerance(backend));
}

TEST_CASE("members keep their own state however they are stopped and reordered") {
  FOR_EACH_BACKEND();
  const Problem problem({3, {5}, 2, 4}, 9);
  const auto engine = problem.start(backend);
  const auto reference = problem.start(reference_backend());
  for (uint64_t round = 0; round < 12; ++round) {
    const Permutation order(9, Random{}.draw(Purpose::self_check, round));
    std::vector<Segment> segments;
    for (uint32_t i = 0; i <= round * 4 % 9; ++i) segments.push_back({order(i), order(8 - i) % 3});
    for (Engine* each : {engine.get(), reference.get()}) {
      each->advance(segments);
      each->keep_best(std::vector<size_t>{order(1)});
    }
  }
  for (const Part part : {Part::weights, Part::first_moment, Part::second_moment, Part::best_weights, Part::gradient}) {
    Floats actual(7 * engine->network().parameters());
    Floats expected(actual.size());
    engine->read(part, 2, actual);
    reference->read(part, 2, expected);
    CHECK(distance(actual, expected) <= tolerance(backend));
  }
}

TEST_CASE("clipping that starts between segments takes effect, and an epsilon of zero is harmless") {
  FOR_EACH_BACKEND();
  Problem problem({}, 1);
  const auto engine = problem.start(backend);
  const auto reference = problem.start(reference_backend());
  for (Engine* each : {engine.get(), reference.get()}) {
    advance_all(*each, 3);
    each->member(0).optimizer.clip = 0.01;
    each->member(0).optimizer.epsilon = 0;
    advance_all(*each, 3);
  }
  CHECK(distance(read(*engine, Part::first_moment, 0), read(*reference, Part::first_moment, 0)) <= tolerance(backend));
}

TEST_CASE("engines on several host threads share a GPU and its data") {
  FOR_EACH_BACKEND();
  const Problem problem({3, {5}, 2, 4}, 2);
  const auto train = [&] {
    const auto engine = problem.start(backend);
    advance_all(*engine, 4);
    return read(*engine, Part::weights, 1);
  };
  std::vector<Floats> results(24);
  {
    std::vector<std::jthread> threads(4);
    for (size_t first = 0; first < 4; ++first) {
      threads[first] = std::jthread([&, first] {
        for (size_t i = first; i < results.size(); i += 4) results[i] = train();
      });
    }
  }
  CHECK(results == std::vector(results.size(), train()));
}

}  // namespace manyfit::conformance
