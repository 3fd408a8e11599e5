// The layers of a Graph that have parameters, with PyTorch's names and initial values.
#include <algorithm>
#include <cmath>

#include <manyfit/detail/graph.hpp>

#include "lib/core/fail.hpp"
#include "lib/graph/axes.hpp"
#include "lib/graph/primitives/primitive.hpp"

namespace manyfit::graph {
namespace {

using primitives::need;

Init for_fan_in(int64_t inputs) { return {.uniform = 1 / std::sqrt(static_cast<double>(inputs))}; }

/// Of one direction of an LSTM or a GRU.
struct Cell {
  Tensor input_weight, hidden_weight, input_bias, hidden_bias;
  Tensor first_state;
};

Cell declare_cell(Graph& graph, const std::string& name, const Tensor& x, int64_t gates, int64_t width, bool reversed) {
  explained(gates == 4 ? "lstm" : "gru", {x}, [&] {
    need(x.shape().size() == 3 && has_rows_first(x.shape()), "it takes [rows, steps, features]");
    need(width > 0 && width <= kMaxInteger, "its width must be from 1 to 2^24");
    return x;
  });
  const auto parameter = [&](const char* part, const Shape& shape) {
    return graph.parameter(fmt::format("{}.{}_l0{}", name, part, reversed ? "_reverse" : ""), shape, for_fan_in(width));
  };
  const int64_t units = gates * width;
  return {parameter("weight_ih", {units, x.shape().back()}), parameter("weight_hh", {units, width}),
          parameter("bias_ih", {units}), parameter("bias_hh", {units}), zeros(nodes_of(x), {kRows, width})};
}

}  // namespace

Tensor Graph::conv(const std::string& name, const Tensor& x, int64_t channels, const Shape& size,
                   const Window& window) {
  Shape shape = size;
  explained("conv", {x}, [&] {
    need(size.size() == 1 || size.size() == 2, "the window's size needs one number or two");
    if (x.shape().size() != size.size() + 2 || !has_rows_first(x.shape()))
      refuse("it takes [rows, channels, {}]", size.size() == 1 ? "length" : "height, width");
    need(channels > 0 && window.groups > 0 && std::ranges::min(size) > 0,
         "channels, groups and sizes must be at least 1");
    if (x.shape()[1] % window.groups != 0)
      refuse("{} channels cannot be divided into {} groups", x.shape()[1], window.groups);
    shape.insert(shape.begin(), {channels, x.shape()[1] / window.groups});
    check_limits(shape);
    return x;
  });
  const Init init = for_fan_in(count_of(shape) / channels);
  const Tensor sums = graph::conv(x, parameter(name + ".weight", shape, init), window);
  Shape by_channel(size.size() + 1, 1);
  by_channel[0] = channels;
  return sums + reshape(parameter(name + ".bias", {channels}, init), by_channel);
}

Tensor Graph::batch_norm(const std::string& name, const Tensor& x) {
  constexpr double kMomentum = 0.1;
  constexpr double kEpsilon = 1e-5;
  explained("batch_norm", {x}, [&] {
    need(x.shape().size() >= 2 && has_rows_first(x.shape()), "it takes [rows, channels, ...]");
    return x;
  });
  const Shape channels{x.shape()[1]};
  const Tensor weight = parameter(name + ".weight", channels, {.mean = 1});
  const Tensor bias = parameter(name + ".bias", channels);
  const Tensor running_mean = state(name + ".running_mean", channels);
  const Tensor running_var = state(name + ".running_var", channels, {.mean = 1});

  Axes others(0);
  for (int axis = 2; axis < std::ssize(x.shape()); ++axis) others.listed.push_back(axis);
  Shape by_channel(x.shape().size() - 1, 1);
  by_channel[0] = channels[0];
  const auto spread = [&](const Tensor& each) { return reshape(each, by_channel); };

  // One value has no variance. Where PyTorch refuses such a batch, the running statistics serve, and stay as they are.
  const int64_t positions = count_of(x.shape()) / channels[0];
  const Tensor count = rows() * static_cast<double>(positions);
  const auto of_batch = [&](const Tensor& own, const Tensor& running) {
    return positions > 1 ? own : where(count > 1, own, running);
  };
  const Tensor batch_mean = of_batch(mean(x, others), running_mean);
  const Tensor centred = x - spread(where(training(), batch_mean, running_mean));
  const Tensor batch_var = of_batch(mean(square(centred), others), running_var);
  const Tensor unbiased = batch_var * (count / maximum(count - 1, 1));
  update(running_mean, running_mean + kMomentum * (batch_mean - running_mean));
  update(running_var, running_var + kMomentum * (unbiased - running_var));
  const Tensor gain = weight / sqrt(where(training(), batch_var, running_var) + kEpsilon);
  const Tensor scaled = centred * spread(gain);
  return scaled + spread(bias);
}

Tensor Graph::lstm(const std::string& name, const Tensor& x, int64_t width, bool reversed) {
  const Cell cell = declare_cell(*this, name, x, 4, width, reversed);
  const Tensor states = detail::lstm({cast(x, Type::real), cell.input_weight, cell.hidden_weight,
                                      cell.input_bias + cell.hidden_bias, cell.first_state, cell.first_state},
                                     reversed);
  return slice(states, 1, 0, x.shape()[1]);
}

Tensor Graph::gru(const std::string& name, const Tensor& x, int64_t width, bool reversed) {
  const Cell cell = declare_cell(*this, name, x, 3, width, reversed);
  return detail::gru(
      {cast(x, Type::real), cell.input_weight, cell.hidden_weight, cell.input_bias, cell.hidden_bias, cell.first_state},
      reversed);
}

}  // namespace manyfit::graph
