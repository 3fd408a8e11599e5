// Stored graphs to damage, and what is done with one that the reader lets through. The suite and the fuzzer share them.
#pragma once

#include "ensemble/model/stored_network.hpp"
#include "lib/engine/backend.hpp"
#include "lib/nn/blueprint.hpp"
#include "lib/program/lowering/lower.hpp"
#include "tests/conformance/operations.hpp"

namespace manyfit::test {

/// Every primitive and composite is in some of them.
inline std::vector<Network> sample_networks() {
  std::vector<Network> all;
  for (const conformance::Operation& operation : conformance::all_operations()) {
    graph::Graph graph;
    const graph::Tensor y =
        use_of(operation, graph, graph.input("x", {graph::kRows, 2}), 2, 3, all.size() % 2 == 0 ? 0 : 1);
    const graph::Tensor running = graph.state("running", {});
    graph.update(running, running + mean(y));
    graph.output(y);
    graph.loss(mean(square(y - running)));
    all.emplace_back(graph);
  }
  const Blueprint layered{{2, 1, 1, 4}, 2, true, 2, 4, 3, {3}, Activation::mish, Norm::layer, Block::residual, 2};
  all.push_back(Network(layered.build()).with_loss({.loss = Loss::quantile, .quantiles = 2, .levels = {0.5F, 0.9F}}));
  all.push_back(Network::perceptron(2, std::array{3}, 2, Activation::relu).with_loss({Loss::cross_entropy, true}));
  return all;
}

/// Its constants go along under a key of their own.
inline Json with_constants(const Network& network) {
  StoredGraph stored = stored_graph(network);
  std::ranges::replace_if(
      stored.constants, [](float value) { return !std::isfinite(value); }, 0);
  stored.json["constants"] = stored.constants;
  return Json::parse(stored.json.dump());
}

/// Reads a graph, and runs all that it can do on both CPU engines. False if it was refused, or is too large to try.
inline bool read_and_run(const Json& json) {
  constexpr uint32_t kBatch = 3;
  constexpr int64_t kAffordable = 1 << 16;
  try {
    const Network network = network_from_graph(json, json.value("constants", std::vector<float>()));
    const graph::Computation& all = network.computation();
    if (network.parameters() == 0 || network.parameters() > kAffordable || !(all.output || all.loss) ||
        std::max({network.inputs(), network.y_columns(), network.outputs()}) > kAffordable) {
      return false;
    }
    for (const Goal goal : {Goal::backward_to_inputs, Goal::train}) {
      if (goal == Goal::train ? !all.loss : !all.output || network.inputs() == 0) continue;
      for (const program::Instruction& each : lower(network, goal, {.drops = true}).instructions) {
        if (program::Loops(each, kBatch).turns() > kAffordable) return false;
      }
    }

    const std::vector<float> data(size_t{kBatch} * std::max({network.inputs(), network.y_columns(), network.outputs()}),
                                  1.5F);
    const std::vector<size_t> first{0};
    for (const EngineKind kind : {EngineKind::fused, EngineKind::stacked}) {
      const Member member{.dropout = 0.5, .batch_size = kBatch, .train = {kBatch}, .valid = {kBatch}};
      const auto engine = choose_backend({"cpu", kind}, {network})
                              .make({network, {kBatch, data.data(), data.data(), network.y_columns()}, {member}});
      engine->write(Part::weights, 0, std::vector(network.parameters(), 0.25F));
      std::vector<float> results(data.size());
      if (all.output && network.inputs() > 0) {
        engine->forward(first, {data.data(), kBatch}, Mode::predicting, results);
        engine->backward(first, {data.data(), kBatch}, data, results);
      }
      if (!all.loss) continue;
      engine->advance(std::vector<Segment>{{0, 1}});
      engine->validate(first);
    }
    return true;
  } catch (const InputError&) {
    return false;
  } catch (const Json::exception&) {  // the model's reader calls these damage too
    return false;
  }
}

}  // namespace manyfit::test
