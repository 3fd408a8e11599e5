// A small use of each primitive and composite, for the tests of engines, files and exports.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include <manyfit/detail/graph.hpp>
#include <manyfit/graph.hpp>

#include "lib/graph/axes.hpp"
#include "lib/graph/gradient.hpp"

namespace manyfit::conformance {

using graph::Graph;
using graph::kRows;
using graph::Tensor;
using graph::Type;

/// Two tensors [rows, m, n] within ±2 that depend on parameters. The rows may be a fixed count.
struct Operands {
  Graph& graph;
  Tensor a;
  Tensor b;
  int64_t rows = a.shape()[0];
  int64_t m = a.shape()[1];
  int64_t n = a.shape()[2];

  Tensor weight(const graph::Shape& shape, const char* name = "own") const {
    return graph.parameter(name, shape, {.uniform = 0.8});
  }
  /// Both, as two channels.
  Tensor image() const { return reshape(graph::concatenate({a, b}, 1), {rows, 2, m, n}); }
  /// For a recurrent layer of width 2 along a's last axis: x, two weights and a bias.
  std::vector<Tensor> sequence(int64_t gates) const {
    return {transpose(a), weight({2 * gates, m}), weight({2 * gates, 2}, "hidden"), weight({2 * gates}, "bias")};
  }
  Tensor state() const { return slice(mean(b, 1), 1, 0, 2); }
  /// From 0 to count - 1, in the shape of x.
  static Tensor indices(const Tensor& x, int64_t count) { return cast((tanh(x) + 1) * (0.499 * count), Type::integer); }
};

struct Operation {
  std::string name;
  std::function<Tensor(const Operands&)> apply;
};

inline std::vector<Operation> all_operations() {
  using X = const Operands&;
  return {
      {"exp and log", [](X x) { return exp(x.a) * log(x.b + 3); }},
      {"sqrt and divide", [](X x) { return sqrt(x.a + 3) / (x.b + 3); }},
      {"sin and cos", [](X x) { return sin(3 * x.a) - cos(x.a * x.b); }},
      {"tanh, sigmoid and erf", [](X x) { return tanh(x.a) * sigmoid(40 * x.b) + erf(x.b); }},
      {"power", [](X x) { return pow(x.a + 2.5, x.b / 2) + pow(x.a / 2, 5) + pow(x.b / 2, 3); }},
      {"floor and cast", [](X x) { return floor(2 * x.a) * x.b + cast(3 * x.b, Type::integer) * x.a; }},
      {"maximum, minimum and abs", [](X x) { return maximum(x.a, x.b) * minimum(0.3, x.a) + abs(x.b); }},
      {"comparisons and where",
       [](X x) {
         const Tensor either = where(x.a > 0, x.b <= 0.5, !(x.a < x.b)) | (equal(floor(x.a), 1) & (x.b >= 0));
         return where(either > (x.b > 1), square(x.a), x.a * x.b);
       }},
      {"broadcasting",
       [](X x) {
         return x.a * x.weight({x.m, 1}) + sum(x.b, 1, true) * broadcast_to(slice(x.b, 2, 0, 1), x.a.shape());
       }},
      {"a parameter for each row",
       [](X x) {
         return graph::concatenate({x.a, broadcast_to(x.weight({x.n}), {x.rows, 1, x.n})}, 1);
       }},
      {"reshape and transpose",
       [](X x) {
         return reshape(transpose(x.a), {x.rows, x.m, x.n}) * x.b;
       }},
      {"rows last",
       [](X x) {
         return transpose(sin(transpose(x.a, {1, 2, 0})) * x.weight({x.n, 1}), {2, 0, 1});
       }},
      {"slice and concatenate",
       [](X x) {
         return graph::concatenate({slice(x.a, 2, 1, x.n), square(x.b), slice(x.a, 2, 0, 1)}, 2);
       }},
      {"sum and mean",
       [](X x) {
         return sum(x.a, 1, true) * mean(x.b, {1, 2}, true) / x.m;
       }},
      {"max and min", [](X x) { return max(x.a, 2, true) * min(x.b, 1, true); }},
      {"a matrix for all rows",
       [](X x) {
         return matmul(x.a, x.weight({x.n, 5}));
       }},
      {"a matrix on the left",
       [](X x) {
         return matmul(transpose(x.weight({x.m, 13})), x.a);
       }},
      {"a vector", [](X x) { return matmul(x.a, x.weight({x.n})); }},
      {"a matrix for each token",
       [](X x) {
         return matmul(reshape(x.a, {x.rows, x.m, 1, x.n}), x.weight({x.m, x.n, 2}));
       }},
      {"tied weights",
       [](X x) {
         const Tensor w = x.weight({x.n, 2});
         return matmul(matmul(x.a, w), transpose(w)) + matmul(x.b, matmul(w, transpose(w)));
       }},
      {"attention", [](X x) { return matmul(softmax(matmul(x.a, transpose(x.b)) / 4), x.b); }},
      {"windows",
       [](X x) {
         const Tensor taps = detail::windows(pad(x.a, 2, 3, 1, 0.5), 2, 3, 2, 2);
         const Tensor spread = detail::overlap_add(x.b, 1, 3 * x.m + x.n - 2, 3, 1);
         return graph::concatenate({sum(square(taps), {1, 3}), spread}, 1);
       }},
      {"a convolution",
       [](X x) {
         const graph::Window window{.stride = {2}, .padding = {2}, .padding_after = {1}, .dilation = {2}};
         return conv(x.a, x.weight({3, x.m, 3}), window) + x.weight({3, 1}, "bias") * mean(x.b, {1, 2}, true);
       }},
      {"a convolution in groups",
       [](X x) {
         return conv(x.image(), x.weight({4, 1, 2, 3}), {.stride = {1, 2}, .padding = {1}, .groups = 2});
       }},
      {"a transposed convolution",
       [](X x) {
         return conv_transpose(x.image(), x.weight({2, 2, 3, 2}), {{2, 1}, {0, 1}, {-1, 0}, {1, 2}}) / 2;
       }},
      {"max pooling",
       [](X x) {
         const Tensor overlapping = max_pool(x.b, {5}, {.stride = {2}, .padding = {2}});
         return max_pool(x.image(), {2, 2}, {.padding = {1}}) * reshape(mean(overlapping, {1, 2}), {x.rows, 1, 1, 1});
       }},
      {"average pooling",
       [](X x) {
         return avg_pool(square(x.image()), {2, 3}, {.stride = {1, 2}, .padding = {1}});
       }},
      {"an LSTM",
       [](X x) {
         std::vector<Tensor> operands = x.sequence(4);
         operands.insert(operands.end(), {x.state(), square(x.state())});
         return detail::lstm(operands, false);
       }},
      {"a reversed GRU",
       [](X x) {
         std::vector<Tensor> operands = x.sequence(3);
         operands.insert(operands.end(), {x.weight({6}, "hidden_bias"), x.state()});
         return detail::gru(operands, true);
       }},
      {"an embedding",
       [](X x) {
         return take(x.weight({4, 3}), x.indices(sum(x.a, 2), 4), 0) * slice(x.b, 2, 0, 1);
       }},
      {"fixed columns",
       [](X x) {
         return take(square(x.a), x.graph.constant({1, 0, 1}, {3}, Type::integer), 2);
       }},
      {"an index for each row", [](X x) { return take_along_axis(square(x.a), x.indices(x.b, x.n), 2); }},
      {"constants",
       [](X x) {
         return x.a * x.graph.constant(std::vector<float>(x.n, 0.75F), {x.n}) * pow(0.9, x.graph.arange(x.n));
       }},
      {"normalisations", [](X x) { return layer_norm(x.a + x.graph.arange(x.n)) * log_softmax(x.b, 1); }},
      {"activations", [](X x) { return activate(x.a, "gelu") * activate(x.b, "mish") + relu(x.a) * softplus(x.b); }},
      {"cross-entropy", [](X x) { return cross_entropy(x.a, x.indices(sum(x.b, 2), x.n)); }},
      {"running totals", [](X x) { return cumsum(x.a, 1) * cumprod(where(x.b > 1.5, 0, x.b / 2)); }},
      {"sorting",
       [](X x) {
         return take_along_axis(x.a, argsort(floor(x.b)), 2) * take_along_axis(x.b, argsort(-floor(x.a), 1), 1);
       }},
      {"a derivative of one's own",
       [](X x) {
         return with_gradient(sin(x.a) * x.b, {x.a, x.b}, [&](const Tensor& dy) {
           return std::vector{dy * cos(x.a) * x.b, dy * sin(x.a)};
         });
       }},
      {"draws", [](X x) { return x.a * x.graph.uniform(x.a.shape()) + dropout(x.b, 0.3) * x.graph.normal({x.n}); }},
      {"facts",
       [](X x) {
         return x.a * (x.graph.step() + 1) + x.b * reshape(x.graph.arange(x.rows), {x.rows, 1, 1}) / x.graph.rows();
       }},
      {"batch normalisation",
       [](X x) {
         return (x.a - mean(x.a, 0)) / sqrt(mean(square(x.b), {0, 2}, true) + 1) + max(x.b, 0);
       }},
      {"pairs of rows",
       [](X x) {
         const Tensor flat = reshape(x.a, {x.rows, x.m * x.n});
         return matmul(softmax(matmul(flat, transpose(flat)) / (x.m * x.n)), sum(x.b, 1));
       }},
      {"other rows", [](X x) { return x.b * take(x.a, graph::maximum(x.graph.arange(x.rows) - 1, 0), 0); }},
  };
}

/// The operation's result on [rows, width] of `x`, or for `order` 1 a gradient of that by its first operand, flat
/// again. With `fixed_rows`, it works on a parameter with so many, and the result is added to each row.
inline Tensor use_of(const Operation& operation, Graph& graph, const Tensor& x, int64_t m, int64_t n, int order,
                     int64_t fixed_rows = 0) {
  const auto operand = [&](const std::string& name) {
    if (fixed_rows > 0) return graph.parameter(name, {fixed_rows, m, n}, {.uniform = 2});
    return 2 * sin(reshape(graph.dense(name, x, m * n), {kRows, m, n}));
  };
  const Tensor a = operand("a");
  Tensor y = operation.apply({graph, a, operand("b")});
  if (order > 0) y = gradient_of_sum(sin(y / 2), a);
  const int64_t width = graph::count_of(y.shape());
  return fixed_rows > 0 ? mean(reshape(y, {fixed_rows, width / fixed_rows}), 0) + mean(x, 1, true)
                        : reshape(y, {kRows, width});
}

}  // namespace manyfit::conformance
