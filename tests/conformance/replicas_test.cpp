// A batch in shards, on several devices or in several passes, against the reference on one.
#include "lib/engine/replicas.hpp"

#include "tests/conformance/problem.hpp"

namespace manyfit::conformance {
namespace {

bool takes_shards(const Backend& backend) {
  return backend.engine == EngineKind::stacked || backend.device.starts_with("cpu");
}

/// Replicas on one device, which cut the problem's rows at `cuts`.
Backend cut_at(const Backend& backend, const Problem& problem, std::vector<size_t> cuts, size_t passes = 1) {
  cuts.push_back(problem.spec.data.rows);
  Division division{.rows = {}, .passes = passes};
  for (size_t first = 0; const size_t cut : cuts) {
    division.rows.push_back({first, cut - first});
    first = cut;
  }
  return replicate(std::vector(cuts.size(), backend), division);
}

}  // namespace

TEST_CASE("devices with 50, 30, no and 1 row of a batch take one device's step") {
  FOR_EACH_BACKEND();
  if (!takes_shards(backend)) return;
  Problem problem({.batch_size = 81}, 2);
  problem.spec.members[0].shuffle = false;
  problem.spec.members[0].optimizer.clip = 0.1;
  problem.spec.members[1].dropout = 0.25;
  check_training(cut_at(backend, problem, {50, 80, 80}), problem, 4);
}

TEST_CASE("rows keep their dropout masks and weights in any shard and pass") {
  FOR_EACH_BACKEND();
  if (!takes_shards(backend)) return;
  for (const auto& [batch_size, passes] : {std::pair(13, 5), {600, 1}}) {
    CAPTURE(batch_size, passes);
    Problem problem(
        {.inputs = {.numbers = 3}, .periodic = 2, .hidden = {6}, .activation = Activation::tanh, .outputs = 2},
        {.weighted = true}, batch_size, 2);
    problem.spec.members[0].dropout = 0.25;
    check_training(cut_at(backend, problem, {}, passes), problem, 4);
    check_training(cut_at(backend, problem, {7}, passes), problem, 4);
  }
}

}  // namespace manyfit::conformance
