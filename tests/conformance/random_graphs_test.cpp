// Seeded random graphs, for the meetings of operations that nobody thought of.
#include "lib/core/parallel.hpp"
#include "tests/conformance/graph_problem.hpp"
#include "tests/conformance/operations.hpp"

namespace manyfit::conformance {
namespace {

class RandomGraph {
 public:
  explicit RandomGraph(uint32_t seed) : random_{seed} {
    made_ = {graph_.input("x", {kRows, size()}), graph_.input("tokens", {kRows, size(), size()})};
    made_.push_back(graph_.dense("first", made_[0], size()));
    while (made_.size() < 22) {
      try {
        const Tensor y = grown();
        if (graph::count_of(y.shape(), 10) <= 2000) made_.push_back(y);
      } catch (const InputError&) {  // the shapes did not fit, and the next draw may
      }
    }
    Tensor loss = mean(square(made_[2]));
    for (const Tensor& each : std::span(made_).last(8)) loss += mean(sin(each));
    graph_.loss(loss);
  }

  const Graph& graph() const { return graph_; }
  uint32_t rows() { return std::array{1, 2, 9, 17, 40}[below(5)]; }

 private:
  int below(int64_t count) {
    return static_cast<int>(random_.draw(Purpose::self_check, draws_++).word[0] % std::max<int64_t>(count, 1));
  }
  int64_t size() { return std::array{1, 2, 3, 5, 18}[below(5)]; }
  /// Recent ones are likelier, which makes the graph deep.
  Tensor any() { return made_[made_.size() - 1 - std::min(below(std::ssize(made_)), below(std::ssize(made_)))]; }
  std::string new_name() const { return "p" + std::to_string(draws_); }

  Tensor parameter(graph::Shape shape) {
    for (int64_t& each : shape) each = each == kRows ? 1 : each;
    below(1);
    return graph_.parameter(new_name(), shape, {.uniform = 0.7});
  }

  /// Every result is smooth, and of a size near 1.
  Tensor grown() {
    const Tensor x = any();
    const graph::Shape& shape = x.shape();
    const int axis = below(std::ssize(shape));
    const int64_t length = shape.empty() ? 1 : shape[axis];
    switch (below(22)) {
      case 0: return tanh(x + any());
      case 1: return sin(x * any());
      case 2: return x / (2 + square(any()));
      case 3: return sigmoid(x - parameter(shape));
      case 4: return tanh(matmul(x, any()));
      case 5: return tanh(matmul(x, transpose(any())));
      case 6: return tanh(matmul(x, parameter({shape.empty() ? 1 : shape.back(), size()})));
      case 7: return activate(graph_.dense(new_name(), x, size()), below(2) == 0 ? "silu" : "identity");
      case 8: return mean(x, axis, below(2) == 0);
      case 9: return max(x + 0.1 * graph_.uniform(shape), axis, true);
      case 10: return shape.size() == 3 ? transpose(x, {2, 0, 1}) : transpose(x);
      case 11: return slice(x, axis, below(length), length);
      case 12: return graph::concatenate({x, any(), square(x)}, axis);
      case 13:
        return reshape(x, graph::row_axes(shape) > 0 ? graph::Shape{kRows, graph::count_of(shape)}
                                                     : graph::Shape{graph::count_of(shape)});
      case 14: return take(x, Operands::indices(graph_.uniform({size()}) * 4 - 2, length == kRows ? 1 : length), axis);
      case 15: return tanh(gradient_of_sum(sin(any()), x)) + x;
      case 16: return broadcast_to(reshape(x, graph::with_axis(shape, axis)), graph::with_axis(shape, axis, size()));
      case 17: return detail::windows(x, axis, 1 + below(3), 1 + below(3), 1 + below(2));
      case 18: return tanh(detail::overlap_add(x, axis, length + below(2 * length + 3), 1 + below(2), 1 + below(2)));
      case 19: return pad(x, axis, below(3), below(3) - 1, 0.5);
      case 20:
        return tanh(conv(x, parameter({size(), shape.size() < 2 ? 1 : shape.end()[-2], 2}), {.padding = {below(2)}}));
      default: return softmax(x, axis) + stop_gradient(x);
    }
  }

  Random random_;
  uint64_t draws_ = 0;
  Graph graph_;
  graph::Tensors made_;
};

}  // namespace

TEST_CASE("a random graph gives the same lowered, on every engine, as it does unlowered") {
  for (uint32_t seed = 0; seed < graphs_to_try(40); ++seed) {
    RandomGraph made(seed);
    const uint32_t rows = made.rows();
    CAPTURE(seed, rows, made.graph().to_string());
    const GraphProblem problem(made.graph(), rows);
    for (const Backend& backend : general_candidates()) problem.check(backend);
  }
}

TEST_CASE("a random graph's member trains alike whatever the members and threads beside it") {
  for (uint32_t seed = 1000; seed < 1000 + graphs_to_try(8); ++seed) {
    const RandomGraph made(seed);
    CAPTURE(seed);
    GraphProblem problem(made.graph(), 23, 3);
    for (Member& member : problem.spec.members) member = {member.random, {.epsilon = 1e-3}, 0, 9, true, member.train};
    problem.spec.members[0].batch_size = 23;
    StackSpec alone = problem.spec;
    alone.members = {alone.members[2]};
    for (const Backend& backend : general_candidates()) {
      INFO(backend.label());
      const auto trained = [&](const StackSpec& spec, int threads) {
        return on_threads(threads, [&] {
          const auto engine = backend.make(spec);
          engine->initialize();
          advance_all(*engine, 4);
          return read(*engine, Part::weights, spec.members.size() - 1);
        });
      };
      CHECK(distance(trained(problem.spec, 3), trained(alone, 1)) <= neighbour_tolerance(backend));
    }
  }
}

}  // namespace manyfit::conformance
