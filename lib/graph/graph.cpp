#include <algorithm>
#include <cmath>
#include <numbers>

#include <manyfit/graph.hpp>

#include "lib/core/fail.hpp"
#include "lib/graph/axes.hpp"
#include "lib/graph/print.hpp"

namespace manyfit::graph {
namespace {

/// It becomes the name of a tensor in files, and of an entry in archives.
bool is_fit_name(const std::string& name) {
  constexpr auto kAllowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-";
  return !name.empty() && name.size() <= kMaxName && name.find_first_not_of(kAllowed) == std::string::npos;
}

/// Where the standard normal distribution has reached (1 + unit) / 2. Newton's steps near it from one side.
double normal_at(double unit) {
  double x = 0;
  for (double step = 1; std::abs(step) > 1e-7; x += step)
    step = (unit - std::erf(x)) * std::exp(x * x) / (2 * std::numbers::inv_sqrtpi);
  return x * std::numbers::sqrt2;
}

Tensor declare_own(Computation& computation, Role role, const std::string& name, const Shape& shape, const Init& init) {
  if (!std::isfinite(init.mean + init.uniform + init.normal) || init.uniform < 0 || init.normal < 0 ||
      (init.uniform > 0 && init.normal > 0)) {
    refuse("The initial values of '{}' need a finite mean, and either `uniform` or `normal`, which is not negative.",
           name);
  }
  const auto initialize = [init](std::span<float> values) {
    for (float& value : values)
      value = static_cast<float>(init.mean + (init.normal > 0 ? init.normal * normal_at(value) : init.uniform * value));
  };
  return declare(computation, {role, name, shape, Type::real, initialize, computation.nodes->new_stream()});
}

/// Checks that `value` can be a result of this graph.
Tensor result_in(Computation& computation, const Tensor& value) {
  if (!is_plain(value) && Nodes::of(value) != computation.nodes.get()) refuse("it belongs to another graph");
  return cast(placed(*computation.nodes, value), Type::real);
}

/// The same for a loss or a record.
Tensor score_in(Computation& computation, const Tensor& value) {
  if (count_of(value.shape()) > 1 || row_axes(value.shape()) > 1)
    refuse("it must be one number, or one for each row. Take a `mean` or a `sum`");
  return reshape(result_in(computation, value), Shape(row_axes(value.shape()), kRows));
}

}  // namespace

Computation& computation_of(Graph& graph) { return *graph.computation_; }
const Computation& computation_of(const Graph& graph) { return *graph.computation_; }

Tensor declare(Computation& computation, Variable variable) {
  if (!is_fit_name(variable.name)) {
    refuse("The name of a graph's {} has 1 to {} letters, digits, dots, dashes and underscores, and nothing else.",
           name_of(variable.role), kMaxName);
  }
  const std::string subject =
      fmt::format("The {} '{}' of {}", name_of(variable.role), variable.name, to_text(variable.shape));
  return explained(subject, {}, [&] {
    const bool is_input = variable.role == Role::input;
    if (is_input && !has_rows_first(variable.shape)) refuse("its first axis, and no other, must be kRows");
    if (!is_input && row_axes(variable.shape) > 0) refuse("only an input can have rows");
    if (variable.type > Type::real || (!is_input && variable.type != Type::real)) refuse("it cannot have that type");
    check_limits(variable.shape);
    if (!computation.nodes->claim(variable.name))
      refuse("that name is taken. To use one tensor twice, keep the one that was returned");
    auto shared = std::make_shared<const Variable>(std::move(variable));
    return computation.variables.emplace_back(apply(*computation.nodes, {.op = Op::variable, .variable = shared}, {}));
  });
}

Graph::Graph() : computation_(std::make_unique<Computation>(Computation{std::make_shared<Nodes>(false, kMaxNodes)})) {}
Graph::Graph(Graph&& other) noexcept = default;
Graph& Graph::operator=(Graph&& other) noexcept = default;
Graph::~Graph() = default;

Tensor Graph::input(const std::string& name, const Shape& shape, Type type) {
  return declare(*computation_, {Role::input, name, shape, type});
}

Tensor Graph::parameter(const std::string& name, const Shape& shape, const Init& init) {
  return declare_own(*computation_, Role::parameter, name, shape, init);
}

Tensor Graph::state(const std::string& name, const Shape& shape, const Init& init) {
  return declare_own(*computation_, Role::state, name, shape, init);
}

Tensor Graph::constant(const std::vector<float>& values, const Shape& shape, Type type) {
  return explained(fmt::format("A constant of {} from {} values", to_text(shape), values.size()), {}, [&] {
    return graph::constant(*computation_->nodes, {{values.begin(), values.end()}}, shape, type);
  });
}

Tensor Graph::arange(int64_t count) {
  return explained("arange", {}, [&] { return graph::arange(*computation_->nodes, count); });
}

Tensor Graph::uniform(const Shape& shape) {
  Nodes& nodes = *computation_->nodes;
  return explained("A draw of " + to_text(shape), {}, [&] { return graph::uniform(nodes, shape, nodes.new_stream()); });
}

/// Box and Muller 1958.
Tensor Graph::normal(const Shape& shape) {
  const Tensor radius = sqrt(-2 * log(1 - uniform(shape)));
  return radius * cos(2 * std::numbers::pi * uniform(shape));
}

Tensor Graph::rows() { return fact(*computation_->nodes, Fact::rows); }
Tensor Graph::step() { return fact(*computation_->nodes, Fact::step); }
Tensor Graph::training() { return fact(*computation_->nodes, Fact::training); }

void Graph::output(const Tensor& value) {
  computation_->output = explained("output", {value}, [&] {
    if (computation_->output) refuse("the graph has one already. `concatenate` makes one of several");
    if (!has_rows_first(value.shape())) refuse("its first axis, and no other, must be the rows");
    return result_in(*computation_, value);
  });
}

void Graph::loss(const Tensor& value) {
  computation_->loss = explained("loss", {value}, [&] {
    if (computation_->loss) refuse("the graph has one already. Add the terms up");
    return score_in(*computation_, value);
  });
}

void Graph::record(const std::string& name, const Tensor& value) {
  const Tensor own = explained("record", {value}, [&] {
    if (name.empty() || name.size() > kMaxName) refuse("its name must have 1 to {} bytes", kMaxName);
    if (!computation_->nodes->claim("the record " + name)) refuse("that name is taken");
    return score_in(*computation_, value);
  });
  computation_->records.push_back({name, own});
}

void Graph::update(const Tensor& state, const Tensor& value) {
  const Tensor own = explained("update", {state, value}, [&] {
    if (Nodes::of(state) != computation_->nodes.get() || !node_of(state).is(Role::state))
      refuse("the first must be a state of this graph");
    if (value.shape() != state.shape()) refuse("their shapes must be equal");
    if (!computation_->nodes->claim("the update of " + node_of(state).variable->name))
      refuse("that state has a new value already");
    return result_in(*computation_, value);
  });
  computation_->updates.push_back({state, own});
}

std::string Graph::to_string() const { return to_text(*computation_); }

}  // namespace manyfit::graph
