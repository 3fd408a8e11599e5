#include "tests/conformance/graph_problem.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <numeric>

namespace manyfit::conformance {

bool is_general(const Backend& backend) {
  return !backend.variant.starts_with("resident") && !backend.variant.starts_with("sliced");
}

std::vector<Backend> general_candidates() {
  std::vector<Backend> all = candidates();
  std::erase_if(all, std::not_fn(is_general));
  return all;
}

uint32_t graphs_to_try(uint32_t usual) {
  const char* asked = std::getenv("MANYFIT_RANDOM_GRAPHS");
  return asked != nullptr ? std::stoul(asked) : usual;
}

GraphProblem::GraphProblem(const graph::Graph& graph, uint32_t rows, uint32_t members)
    : spec{Network(graph)},
      computation_(computation_of(graph)),
      x_(random_floats(size_t{rows} * spec.network.inputs(), 1)),
      y_(random_floats(size_t{rows} * spec.network.y_columns(), 2)) {
  const Network& network = spec.network;
  for (const auto& [variable, holder, offset, size] : network.places()) {
    Floats& values = holder == Network::Holder::x ? x_ : y_;
    for (size_t i = 0; variable->type == graph::Type::integer && i < rows * size; ++i) {
      float& value = values[i / size * (values.size() / rows) + offset + i % size];
      value = std::floor((value + 2) * 0.75F);
    }
  }
  spec.data = {rows, x_.data(), y_.data(), network.y_columns()};
  for (uint32_t id = 0; id < members; ++id)
    spec.members.push_back({{7, id}, {.kind = OptimizerKind::sgd, .lr = 0.01}, 0, rows, false, {rows}, {rows}});

  Floats initial(network.parameters());
  network.initial_weights(spec.members[0].random, initial);
  weights_.assign(initial.begin(), initial.end());
  const graph::Tensor loss = mean(*computation_.loss);
  graph::Tensors wanted{loss};
  for (const graph::Tensor& variable : computation_.variables) {
    if (node_of(variable).is(graph::Role::parameter)) wanted.push_back(grad(loss, variable));
  }
  for (const graph::Tensor& variable : computation_.variables) {
    const auto update =
        std::ranges::find(computation_.updates, id_of(variable), [](const auto& each) { return id_of(each.state); });
    if (node_of(variable).is(graph::Role::state))
      wanted.push_back(update == computation_.updates.end() ? variable : update->value);
  }
  const std::vector<graph::Values> found = evaluate(wanted, weights_, true);
  loss_ = found[0].numbers[0];
  for (const graph::Values& each : std::span(found).subspan(1)) {
    Floats& list = gradient_.size() < network.trained() ? gradient_ : state_;
    list.insert(list.end(), each.numbers.begin(), each.numbers.end());
  }
  const std::vector<graph::Values> outside = evaluate({loss, computation_.output.value_or(loss)}, weights_, false);
  valid_loss_ = outside[0].numbers[0];
  outputs_.assign(outside[1].numbers.begin(), outside[1].numbers.end());
}

std::vector<graph::Values> GraphProblem::evaluate(const graph::Tensors& results, const std::vector<double>& weights,
                                                  bool training) const {
  const size_t rows = spec.data.rows;
  const auto values_of = [&](const graph::Variable& wanted) {
    const auto [variable, holder, offset, size] =
        *std::ranges::find(spec.network.places(), &wanted, &Network::Place::variable);
    if (holder == Network::Holder::member) return std::vector(&weights[offset], &weights[offset] + size);
    const Floats& matrix = holder == Network::Holder::x ? x_ : y_;
    std::vector<double> values(rows * size);
    for (size_t i = 0; i < values.size(); ++i)
      values[i] = matrix[i / size * (matrix.size() / rows) + offset + i % size];
    return values;
  };
  return graph::evaluate(
      results, {{static_cast<double>(rows), 0, 0, 0, training ? 1.0 : 0.0}, spec.members[0].random, values_of});
}

std::unique_ptr<Engine> GraphProblem::start(const Backend& backend) const {
  auto engine = backend.make(spec);
  engine->initialize();
  return engine;
}

void GraphProblem::check(const Backend& backend) const {
  INFO(backend.label());
  const double allowed = backend.precision == Precision::fp64 ? 1e-6 : tolerance(backend, spec.network);
  const auto engine = start(backend);
  const std::vector<size_t> first{0};
  if (computation_.output) {
    Floats outputs(outputs_.size());
    engine->forward(first, {x_.data(), spec.data.rows}, Mode::predicting, outputs);
    CHECK(distance(outputs, outputs_) <= allowed);
    if (!backend.is_gpu() && backend.engine == EngineKind::fused && spec.network.inputs() > 0)
      check_tapes(backend, [&] { return start(backend); }, {x_.data(), spec.data.rows});
  }
  CHECK(engine->validate(first)[0].mean() == Approx(valid_loss_).epsilon(allowed).margin(allowed / 10));

  advance_all(*engine, 1);
  CHECK(engine->member(0).epoch_loss.mean() == Approx(loss_).epsilon(allowed).margin(allowed / 10));
  // After one step, SGD's velocity is the gradient.
  CHECK(distance(std::span<const float>(read(*engine, Part::first_moment, 0)).first(gradient_.size()), gradient_) <=
        allowed);
  CHECK(distance(std::span<const float>(read(*engine, Part::weights, 0)).subspan(gradient_.size()), state_) <= allowed);
}

void GraphProblem::check_differences(const Backend& backend) const {
  INFO(backend.label());
  const auto engine = start(backend);
  advance_all(*engine, 1);
  const Floats gradient = read(*engine, Part::first_moment, 0);
  const Floats direction = random_floats(gradient.size(), 6);
  for (const auto& [variable, holder, offset, size] : spec.network.places()) {
    if (variable->role != graph::Role::parameter) continue;
    const auto loss_at = [&, first = offset, end = offset + size](double step) {
      std::vector<double> moved = weights_;
      for (size_t i = first; i < end; ++i) moved[i] += step * direction[i];
      const std::vector<double> losses = evaluate({*computation_.loss}, moved, true)[0].numbers;
      return std::reduce(losses.begin(), losses.end()) / static_cast<double>(losses.size());
    };
    constexpr double kStep = 1e-8;  // so short that it is unlikely to cross a kink
    const float* own = &gradient[offset];
    const double norm = std::sqrt(std::inner_product(own, own + size, own, 0.0));
    INFO(variable->name);
    CHECK(std::inner_product(own, own + size, &direction[offset], 0.0) ==
          Approx((loss_at(kStep) - loss_at(-kStep)) / (2 * kStep))
              .margin(1e-6 + 4 * norm * tolerance(backend, spec.network)));
  }
}

}  // namespace manyfit::conformance
