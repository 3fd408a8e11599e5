// Stored stacks to damage, and what is done with one that the reader lets through. The suite and the fuzzer share them.
#pragma once

#include <manyfit/manyfit.hpp>

#include "ensemble/model/model_file.hpp"
#include "ensemble/model/results_json.hpp"
#include "lib/io/safetensors.hpp"

namespace manyfit::test {

/// The call that `save_stopped_stack` stops.
inline FitHistory fit_sample(Stack& stack, const Callbacks& callbacks = {}) {
  const Array x{{1, 2, 3, 4, 5, 6}, {3, 2}};
  const Array label{{0, 1, 1}, {3}};
  const NamedArrays data{{"x", x}, {"label", label}};
  return stack.fit(data, {.steps = 6, .batch_size = 2, .valid = data, .every = 2, .patience = 2, .resume = true},
                   callbacks);
}

/// With all that such a file can hold, but for a gradient.
inline void save_stopped_stack(const std::filesystem::path& path) {
  graph::Graph graph;
  const graph::Tensor logits =
      graph.dense("layer", graph.input("x", {graph::kRows, 2}) * graph.constant({1, -1}, {2}), 2);
  graph.output(logits);
  graph.loss(cross_entropy(logits, graph.input("label", {graph::kRows}, graph::Type::integer)));
  graph.record("spread", mean(abs(logits)));
  Stack stack(graph, {.members = 2, .devices = "cpu", .average = 0.5, .parameter_groups = {{"bias", 0.1}}});
  int rounds = 0;
  fit_sample(stack, {.should_stop = [&] { return ++rounds > 1; }});
  stack.save(path);
}

/// A stack's file in pieces. Written again, it has a sound header and checksum around whatever they have become.
struct StoredStack {
  struct Tensor {
    DType dtype;
    std::vector<size_t> shape;
    std::vector<double> values;
  };

  explicit StoredStack(const std::filesystem::path& path) {
    const SafetensorsReader file(path);
    json = Json::parse(file.metadata().at(kStackKey));
    for (const auto& [name, dtype, shape] : file.tensors()) {
      std::vector<double>& values = (tensors[name] = {dtype, shape, {}}).values;
      if (dtype == DType::F64) values = file.read<double>(name, shape);
      if (dtype == DType::F32) std::ranges::copy(file.read<float>(name, shape), std::back_inserter(values));
    }
  }

  void write(const std::filesystem::path& path) const {
    std::vector<TensorInfo> infos;
    infos.reserve(tensors.size());
    for (const auto& [name, tensor] : tensors) infos.push_back({name, tensor.dtype, tensor.shape});
    SafetensorsWriter file(path, infos, {{kStackKey, json.dump()}});
    for (const auto& [name, tensor] : tensors) {
      if (tensor.dtype == DType::F64) file.append(tensor.values);
      if (tensor.dtype == DType::F32) file.append(std::vector<float>(tensor.values.begin(), tensor.values.end()));
    }
    file.commit();
  }

  Json json;
  std::map<std::string, Tensor> tensors;
};

/// Loads a stack, and finishes the sample's call on it. Returns the refusal, if there is one.
inline std::string refusal_of_stack(const std::filesystem::path& path) {
  try {
    Stack stack = Stack::load(path, {.devices = "cpu"});
    stack.program();
    stack.select({0});
    fit_sample(stack);
    stack.predict(Array{{1, 2}, {1, 2}});
    return "";
  } catch (const InputError& error) {
    return error.what();
  }
}

}  // namespace manyfit::test
