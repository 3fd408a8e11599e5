// The engines beside another user of CUDA in their process, and beside a display on their GPU.
#include <thread>

#include "lib/engine/cuda/cuda_backend.hpp"
#include "lib/engine/cuda/resident/resident_engine.hpp"
#include "lib/engine/replicas.hpp"
#include "tests/conformance/problem.hpp"
#include "tests/cuda/emulator/streams.hpp"
#include "tests/cuda/launch_hook.hpp"

namespace manyfit::conformance {
namespace {

Backend engine_on(int gpu, EngineKind kind, const Problem& problem) {
  return cuda::choose(gpu, kind, Precision::fp32, {problem.spec.network});
}

/// Makes an engine, uses all its calls and destroys it. Returns all that they gave.
Floats use_whole_engine(const Backend& backend, const Problem& problem, int64_t steps = 5) {
  backend.wave_size({problem.spec.network}, 0);
  const auto engine = problem.start(backend);
  const std::vector<size_t> slots = engine->all_slots();
  std::vector<Segment> segments;
  segments.reserve(slots.size());
  for (const size_t slot : slots) segments.push_back({slot, slot == 0 ? steps : 5});
  engine->advance(segments);
  engine->keep_best(slots);

  const size_t rows = problem.spec.data.rows;
  const Floats x = random_floats(slots.size() * rows * problem.spec.network.inputs(), 3);
  Floats results = forward_all(*engine, {x.data(), rows, false}, Mode::training);
  Floats input_gradient(x.size());
  engine->backward(slots, {x.data(), rows, false}, results, input_gradient);
  engine->apply(slots);
  results.insert(results.end(), input_gradient.begin(), input_gradient.end());
  for (const LossSum loss : engine->validate(slots)) results.push_back(static_cast<float>(loss.sum));
  for (const size_t slot : slots) {
    for (const float weight : read(*engine, Part::weights, slot)) results.push_back(weight);
    results.push_back(static_cast<float>(engine->member(slot).epoch_loss.sum));
  }
  return results;
}

}  // namespace

TEST_CASE("the caller keeps its device, and GPUs that are not used are not started", "[.][turing+turing+turing]") {
  const Problem problem({});
  const auto use_gpus_1_and_2 = [&] {
    describe_devices();
    for (const EngineKind kind : {EngineKind::fused, EngineKind::stacked})
      use_whole_engine(engine_on(1, kind, problem), problem);
    check_training(replicate({engine_on(1, EngineKind::stacked, problem), engine_on(2, EngineKind::stacked, problem)},
                             {{{0, 9}, {9, problem.spec.data.rows - 9}}}),
                   problem, 1);
  };
  use_gpus_1_and_2();
  CHECK(emulator::activity().all_reduces > 0);
  CHECK(emulator::bound_gpu() == -1);
  CHECK_FALSE(emulator::has_context(0));

  cudaSetDevice(0);
  use_gpus_1_and_2();
  CHECK_THROWS_AS(engine_on(1, EngineKind::stacked, problem).make({Network::perceptron(9000, {}, 9000, {}), {}, {{}}}),
                  std::bad_alloc);
  CHECK(emulator::bound_gpu() == 0);
  CHECK(emulator::capture_mode() == cudaStreamCaptureModeGlobal);
}

TEST_CASE("the engines do not void a graph that another thread is capturing as PyTorch does") {
  const Problem problem({});
  const auto kind = GENERATE(EngineKind::fused, EngineKind::stacked);
  cudaStream_t theirs = nullptr;
  std::thread([&] {
    cudaStreamCreateWithFlags(&theirs, cudaStreamNonBlocking);
    cudaStreamBeginCapture(theirs, cudaStreamCaptureModeGlobal);
  }).join();
  CHECK_NOTHROW(use_whole_engine(engine_on(0, kind, problem), problem));
  cudaGraph_t graph = nullptr;
  CHECK(cudaStreamEndCapture(theirs, &graph) == cudaSuccess);
  cudaGraphDestroy(graph);
}

TEST_CASE("a step whose capture another thread voids is launched directly, to the same bits") {
  const Problem problem({});
  const Backend backend = engine_on(0, EngineKind::stacked, problem);
  const Floats undisturbed = use_whole_engine(backend, problem);

  int launches = 0;
  const emulator::ScopedHook disturb([&](const auto& /*kernel*/, const void* /*arguments*/, cudaStream_t stream) {
    if (emulator::is_capturing(stream) && ++launches == 2) std::thread(cudaDeviceSynchronize).join();
    return true;
  });
  emulator::activity() = {};
  CHECK(use_whole_engine(backend, problem) == undisturbed);
  CHECK(launches > 0);
  CHECK(emulator::activity().replays == 0);
}

TEST_CASE("under a display's watchdog, fused launches are cut, to the same bits", "[.][display+turing]") {
  const auto check_same = [](const Problem& problem, int64_t steps) {
    CHECK(use_whole_engine(engine_on(0, EngineKind::fused, problem), problem, steps) ==
          use_whole_engine(engine_on(1, EngineKind::fused, problem), problem, steps));
  };
  SECTION("many steps") { check_same(Problem({1, {}, 1, 1}, 2), 2500); }
  SECTION("many members") { check_same(Problem({1, {}, 1, 1}, 600), 5); }
  SECTION("a step that cannot be cut is never resident") {
    const Network network = Network::perceptron(8, std::vector{32}, 1, Activation::relu);
    const auto obstacle_on = [&](int gpu) {
      return cuda::resident_obstacle(network, 100'000'000, cuda::survey().devices[gpu]);
    };
    CHECK_THAT(obstacle_on(0), mentions("watchdog"));
    CHECK(obstacle_on(1).empty());
  }
}

}  // namespace manyfit::conformance
