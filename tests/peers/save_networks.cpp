// Saves stacks for layers_of_graphs_test.py, as FOLDER/0.safetensors and so on, with two outputs and plain SGD.
//
//     save_networks FOLDER [TEXT SHAPE]...
//
// The text "graph" stands for the options of <manyfit/graph.hpp>'s layers that no word has.
#include <filesystem>

#include <manyfit/stack.hpp>

#include "lib/core/names.hpp"
#include "lib/nn/text/network_text.hpp"

namespace {

using namespace manyfit::graph;  // NOLINT(google-build-using-namespace)

/// For [4, 9].
Graph beyond_words() {
  Graph graph;
  const Tensor x = reshape(graph.input("x", {kRows, 36}), {kRows, 4, 9});
  const Tensor steps =
      transpose(graph.conv("conv", x, 6, {3}, {.stride = {2}, .padding = {2}, .dilation = {2}, .groups = 2}));
  const auto both_ways = [&](auto layer, const std::string& name, const Tensor& from) {
    const Tensor forward = (graph.*layer)(name, from, 3, false);
    return concatenate({forward, (graph.*layer)(name, from, 3, true)}, -1);
  };
  const Tensor keys = both_ways(&Graph::lstm, "lstm", steps);
  const Tensor values = both_ways(&Graph::gru, "gru", keys);
  const Tensor place = graph.arange(5);
  const Tensor earlier = reshape(place, {5, 1}) > place;  // the first query sees nothing
  graph.output(graph.dense("output", mean(attention(steps, keys, values, earlier), 1), 2));
  return graph;
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  for (size_t i = 1; i + 1 < words.size(); i += 2) {
    Shape row;
    for (const std::string& size : manyfit::split(words[i + 1], ',')) row.push_back(std::stoi(size));
    const Graph graph = words[i] == "graph" ? beyond_words() : manyfit::NetworkText(words[i]).build(row, 2).graph;
    manyfit::Stack(graph, {.members = 2, .optimizer = "sgd", .lr = 0.1, .momentum = 0.0})
        .save(std::filesystem::path(words[0]) / (std::to_string(i / 2) + ".safetensors"));
  }
}
