// What generated kernels ask of the device and the compiler, and when `stacked` runs in their place.
#include <cstdlib>

#include "lib/engine/cuda/generated/source/source.hpp"
#include "tests/cuda/emulator/generated/broken_compiler.hpp"
#include "tests/cuda/emulator/machine.hpp"
#include "tests/cuda/generated/graphs.hpp"

namespace manyfit::conformance {
namespace {

struct Chosen {
  Backend backend;
  std::string warnings;
};

Chosen chosen_for(const Workload& workload, EngineKind engine = EngineKind::automatic, const char* device = "cuda") {
  Chosen chosen;
  chosen.backend =
      choose_backend({device, engine}, workload, [&](const std::string& text) { chosen.warnings += text; });
  return chosen;
}

size_t launches_of(Engine& engine, int64_t steps) {
  advance_all(engine, 1);
  const emulator::Activity before = emulator::activity();
  advance_all(engine, steps);
  CHECK(emulator::activity().products == before.products);
  return emulator::activity().launches - before.launches;
}

void check_stacked_runs_instead(const std::string& cause) {
  const graph::Graph graph = with_all_totals();
  const GraphProblem problem(graph, 6);
  for (const EngineKind engine : {EngineKind::automatic, EngineKind::fused}) {
    const auto [backend, warnings] = chosen_for({problem.spec.network, 6}, engine);
    CHECK(backend.label() == "cuda:0 stacked fp32");
    CHECK_THAT(warnings, mentions("Using the stacked engine") && mentions(cause));
    problem.check(backend);
  }
  const Problem perceptron(Shape{});
  CHECK(chosen_for({perceptron.spec.network}).backend.label() == "cuda:0 fused resident fp32");
}

}  // namespace

TEST_CASE("a member that fits takes a whole segment in one launch, with any optimizer's extras") {
  const graph::Graph graph = with_many_layers();
  GraphProblem problem(graph, 7, 3);
  for (Member& member : problem.spec.members) member.optimizer = {.clip = 1, .average = 0.9};
  const auto [backend, warnings] = chosen_for({problem.spec.network, 7});
  CHECK(backend.label() == "cuda:0 fused generated fp32");
  CHECK_THAT(backend.reason, mentions("keep a member on chip"));
  CHECK(warnings.empty());
  CHECK(launches_of(*problem.start(backend), 40) == 1);
}

TEST_CASE("a step in generated slices takes a few launches, whatever the members") {
  const graph::Graph graph = with_all_totals();
  const GraphProblem problem(graph, 2501, GENERATE(1, 3));
  const Backend backend = chosen_for({problem.spec.network, 2501, problem.spec.members.size()}).backend;
  CHECK_THAT(backend.reason, mentions("a slice of a member's rows"));
  CHECK(launches_of(*problem.start(backend), 2) <= 2 * 5);
}

TEST_CASE("no name that a user gave reaches generated source") {
  const auto source_for = [](const std::string& prefix) {
    return cuda::generated::source_of(plan_of(Network(with_all_totals(prefix)), 2501));
  };
  CHECK(source_for("__syncthreads.zebra-") == source_for(""));
}

TEST_CASE("the choice between generated kernels and stacked goes by shapes, and never by the members") {
  const auto network_of = [](int64_t width, bool mixes_rows) {
    graph::Graph own;
    graph::Tensor x = own.dense("first", own.input("x", {graph::kRows, width}), width);
    if (mixes_rows) x = own.batch_norm("norm", x);
    own.loss(mean(sin(own.dense("second", sin(x) * x, width))));
    return Network(own);
  };
  const Network wide = network_of(1024, false);
  for (const size_t members : {1, 100'000}) {
    CHECK(chosen_for({network_of(16, false), 64, members}).backend.label() == "cuda:0 fused generated fp32");
    const auto [backend, warnings] = chosen_for({wide, 256, members});
    CHECK(backend.label() == "cuda:0 stacked fp32");
    CHECK_THAT(backend.reason, mentions("cuBLAS is expected to be quicker"));
    CHECK(warnings.empty());
  }
  CHECK(chosen_for({wide, 256}, EngineKind::fused).backend.label() == "cuda:0 fused generated fp32");
  CHECK_THAT(chosen_for({network_of(512, true), 512}, EngineKind::fused).backend.reason,
             mentions("rows need each other"));
}

TEST_CASE("a perceptron has built-in kernels, unless it needs more or the environment asks") {
  const Problem problem(Shape{});
  const auto label_of = [&](bool averages) {
    return chosen_for({.network = problem.spec.network, .batch_size = 10, .averages = averages}).backend.label();
  };
  CHECK(label_of(false) == "cuda:0 fused resident fp32");
  CHECK(label_of(true) == "cuda:0 fused generated fp32");
  setenv("MANYFIT_DETAIL_GPU_KERNELS", "generated", 1);
  CHECK(label_of(false) == "cuda:0 fused generated fp32");
  setenv("MANYFIT_DETAIL_GPU_KERNELS", "quick", 1);
  CHECK_THROWS_WITH(label_of(false), mentions("built-in or generated"));
  unsetenv("MANYFIT_DETAIL_GPU_KERNELS");
}

TEST_CASE("if the first compilation fails, stacked runs and says so") {
  const emulator::BrokenCompiler broken;
  check_stacked_runs_instead("did not compile");
}

TEST_CASE("without NVRTC, stacked runs and says so", "[.][hopper+no-nvrtc]") { check_stacked_runs_instead("libnvrtc"); }

TEST_CASE("if a later compilation fails, stacked takes that call and the engine goes on") {
  const graph::Graph graph = with_all_totals();
  const GraphProblem problem(graph, 6);
  const emulator::BrokenCompiler broken(1);
  const Backend backend = chosen_for({problem.spec.network, 6}).backend;
  REQUIRE(backend.label() == "cuda:0 fused generated fp32");
  const size_t before = emulator::activity().compilations;
  problem.check(backend);
  CHECK(emulator::activity().compilations == before + 2);
}

TEST_CASE("generated kernels need no cuBLAS", "[.][hopper+no-cublas]") {
  const graph::Graph graph = with_many_layers();
  const GraphProblem problem(graph, 7);
  problem.check(chosen_for({problem.spec.network, 7}).backend);
}

TEST_CASE("under a display's watchdog, generated launches are cut, to the same bits", "[.][display+turing]") {
  const graph::Graph graph = with_all_totals();
  const auto [members, steps] = GENERATE(std::pair(2, 700), std::pair(300, 3));
  const GraphProblem problem(graph, 2, members);
  const auto weights_on = [&, count = steps](const char* device) {
    const auto engine = problem.start(chosen_for({problem.spec.network, 2}, EngineKind::fused, device).backend);
    advance_all(*engine, count);
    return read(*engine, Part::weights, engine->size() - 1);
  };
  CHECK(weights_on("cuda:0") == weights_on("cuda:1"));
}

}  // namespace manyfit::conformance
