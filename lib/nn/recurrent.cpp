// LSTM and GRU, with PyTorch's order of gates. A definition has nodes for each step, so a program needs no loops.
#include <manyfit/detail/graph.hpp>

#include "lib/core/fail.hpp"
#include "lib/graph/axes.hpp"
#include "lib/graph/primitives/primitive.hpp"
#include "lib/nn/composites.hpp"

namespace manyfit::graph {
namespace {

using primitives::need;

/// What both cells share. Their operands begin with x, the two weights and a bias, and end with the first states.
class Recurrence {
 public:
  Recurrence(Operands operands, const Node& call, int64_t gates, size_t states) : hidden_weight_(operands[2]) {
    const Shape& x = operands[0].shape();
    need(call.integers.size() == 1, "it needs a direction");
    need(x.size() >= 2 && x.back() != kRows && x[x.size() - 2] != kRows && hidden_weight_.shape().size() == 2,
         "it takes [..., steps, features], where the steps are not the rows");
    is_reversed_ = call.integers[0] != 0;
    steps_ = x[x.size() - 2];
    width_ = hidden_weight_.shape()[1];
    if (steps_ > kMaxRecurrentSteps) refuse("a sequence may have {} steps", kMaxRecurrentSteps);
    state_.assign(x.begin(), x.end() - 1);
    state_.back() = width_;
    const auto has = [&](size_t i, const Shape& shape) {
      if (operands[i].shape() != shape || !is_real(operands[i].type()))
        refuse("a weight, bias or state of {} must be real {}", to_text(operands[i].shape()), to_text(shape));
    };
    need(width_ != kRows, "the weights cannot have rows");
    has(1, {gates * width_, x.back()});
    has(2, {gates * width_, width_});
    for (size_t i = 3; i < operands.size(); ++i) has(i, i + states < operands.size() ? Shape{gates * width_} : state_);
    driven_ = matmul(operands[0], transpose(operands[1])) + operands[3];
  }

  /// `cell(driven, recurrent, h)` gives the next h. Returns that of each step, as [..., 1, width].
  Tensors run(Tensor h, const auto& cell) const {
    Shape of_gates = state_;
    of_gates.back() = driven_.shape().back();
    const Tensor weight = transpose(hidden_weight_);
    Tensors outputs(steps_);
    for (int64_t done = 0; done < steps_; ++done) {
      const int64_t step = is_reversed_ ? steps_ - 1 - done : done;
      h = cell(reshape(slice(driven_, -2, step, step + 1), of_gates), matmul(h, weight), h);
      outputs[step] = as_step(h);
    }
    return outputs;
  }

  Tensor gate(const Tensor& all, int64_t index) const { return slice(all, -1, index * width_, (index + 1) * width_); }
  Tensor as_step(const Tensor& state) const { return reshape(state, with_axis(state_, state_.size() - 1)); }

 private:
  Tensor hidden_weight_;
  Tensor driven_;  ///< the inputs' part of all steps' gates
  Shape state_;
  int64_t steps_ = 0;
  int64_t width_ = 0;
  bool is_reversed_ = false;
};

Tensor define_lstm(Operands operands, const Node& call) {
  const Recurrence of(operands, call, 4, 2);
  Tensor c = operands[5];
  Tensors outputs = of.run(operands[4], [&](const Tensor& driven, const Tensor& recurrent, const Tensor& /*h*/) {
    const Tensor gates = driven + recurrent;
    const Tensor kept = sigmoid(of.gate(gates, 1)) * c;
    const Tensor admitted = sigmoid(of.gate(gates, 0));
    c = kept + admitted * tanh(of.gate(gates, 2));
    const Tensor shown = sigmoid(of.gate(gates, 3));
    return shown * tanh(c);
  });
  outputs.push_back(of.as_step(c));
  return concatenate(outputs, -2);
}

Tensor define_gru(Operands operands, const Node& call) {
  const Recurrence of(operands, call, 3, 1);
  const auto cell = [&](const Tensor& driven, const Tensor& product, const Tensor& h) {
    const Tensor recurrent = product + operands[4];
    const auto opened = [&](int64_t index) {
      const Tensor by_input = of.gate(driven, index);
      return sigmoid(by_input + of.gate(recurrent, index));
    };
    const Tensor reset = opened(0) * of.gate(recurrent, 2);
    const Tensor candidate = tanh(of.gate(driven, 2) + reset);
    const Tensor kept = opened(1);
    return candidate + kept * (h - candidate);
  };
  return concatenate(of.run(operands[5], cell), -2);
}

}  // namespace

constinit const Composite composites::kLstm{"lstm", 6, define_lstm};
constinit const Composite composites::kGru{"gru", 6, define_gru};

}  // namespace manyfit::graph

namespace manyfit::detail {

graph::Tensor lstm(const graph::Tensors& operands, bool reversed) {
  return graph::explained("lstm", operands, [&] { return call(graph::composites::kLstm, operands, {reversed}); });
}

graph::Tensor gru(const graph::Tensors& operands, bool reversed) {
  return graph::explained("gru", operands, [&] { return call(graph::composites::kGru, operands, {reversed}); });
}

}  // namespace manyfit::detail
