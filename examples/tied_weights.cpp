// Toy models of superposition (Elhage et al. 2022): five features must pass through two numbers,
//
//     x' = relu(x W W' + b)
//
// with one W on both sides. Each member draws its own data inside the loss, at a sparsity of its own. Where features
// are dense, a member keeps only two of them. Where they are rare, it fits all five into the plane.
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include <manyfit/manyfit.hpp>

namespace {

using manyfit::graph::Graph;
using manyfit::graph::kRows;
using manyfit::graph::Tensor;

constexpr int kMembers = 8;
constexpr int kFeatures = 5;
constexpr int kHidden = 2;

Graph autoencoder() {
  Graph graph;
  const Tensor w = graph.parameter("w", {kFeatures, kHidden}, {.normal = 0.3});
  const Tensor b = graph.parameter("b", {kFeatures});
  const Tensor is_present = graph.uniform({kRows, kFeatures}) < graph.state("density", {});
  const Tensor x = graph.uniform({kRows, kFeatures}) * is_present;
  const Tensor importance = manyfit::graph::pow(0.9, graph.arange(kFeatures));
  graph.loss(mean(importance * square(relu(matmul(matmul(x, w), transpose(w)) + b) - x)));
  return graph;
}

/// Those whose direction in the plane is not nearly zero.
int features_kept(const manyfit::Array& w, int member) {
  int kept = 0;
  for (int feature = member * kFeatures; feature < (member + 1) * kFeatures; ++feature)
    kept += std::hypot(w.values[feature * kHidden], w.values[feature * kHidden + 1]) > 0.5F ? 1 : 0;
  return kept;
}

}  // namespace

int main() {
  manyfit::Stack stack(autoencoder(), {.members = kMembers, .lr = 0.01});
  manyfit::Array density{{1, 0.6F, 0.4F, 0.25F, 0.15F, 0.1F, 0.06F, 0.04F}, {kMembers}};
  stack.set("density", density);
  stack.fit({}, {.steps = 5000, .batch_size = 1024, .schedule = "cosine"});

  const manyfit::Array w = stack.get("w");
  for (int member = 0; member < kMembers; ++member)
    std::printf("At a density of %.2f, %d features are kept.\n", density.values[member], features_kept(w, member));
  return features_kept(w, 0) == kHidden && features_kept(w, kMembers - 1) == kFeatures ? EXIT_SUCCESS : EXIT_FAILURE;
}
