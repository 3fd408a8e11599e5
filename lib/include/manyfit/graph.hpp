// A network and a loss of one's own, written for one member. A Stack then trains N of them inside the engine.
//
//     using namespace manyfit::graph;
//     Graph graph;
//     Tensor x = graph.input("x", {kRows, 5});
//     Tensor w = graph.parameter("w", {5, 2}, {.normal = 0.3});
//     Tensor y = relu(matmul(matmul(x, w), transpose(w)));
//     graph.output(y);
//     graph.loss(mean(square(y - x)));
//     manyfit::Stack(graph, {.members = 100}).fit({{"x", data}}, {.epochs = 10});
//
// Nothing is computed here: each call records an operation, and throws InputError if the shapes do not fit.
#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace manyfit::graph {

/// In a shape, the rows of a batch, however many they turn out to be.
inline constexpr int64_t kRows = -1;
using Shape = std::vector<int64_t>;

/// An integer is exact up to 2^24. Only the exports have the last two.
enum class Type : uint8_t { boolean, integer, real, float64, text };

class Nodes;
struct Computation;

/// A value in a graph, or a plain number, which may stand for one of any graph. Copies are cheap.
class Tensor {
 public:
  Tensor() = default;  ///< the number 0, to start a sum with
  // NOLINTBEGIN(google-explicit-constructor): so that `2 * x + 0.5` reads as it does on paper
  Tensor(double number) : number_(number), type_(Type::real) {}
  template <std::integral Whole>
  Tensor(Whole number) : number_(static_cast<double>(number)) {}
  // NOLINTEND(google-explicit-constructor)

  const Shape& shape() const;
  Type type() const { return type_; }

 private:
  friend class Nodes;
  std::shared_ptr<Nodes> nodes_;
  double number_ = 0;
  int id_ = -1;
  Type type_ = Type::integer;
};

/// Initial values: `mean`, plus an even draw within ±`uniform` or a normal one whose standard deviation is `normal`.
/// Each member has draws of its own.
struct Init {
  double mean = 0;
  double uniform = 0;
  double normal = 0;
};

/// How a window slides over the last axes of a tensor. A list has a number for each of those axes, or one for all.
struct Window {
  Shape stride{};         ///< if left out, 1 for a convolution and the window's size for pooling
  Shape padding{};        ///< on both sides
  Shape padding_after{};  ///< if it differs from that before
  Shape dilation{};
  int64_t groups = 1;  ///< of a convolution's channels
};

/// One member's computation on one batch.
class Graph {
 public:
  Graph();
  Graph(Graph&& other) noexcept;
  Graph& operator=(Graph&& other) noexcept;
  ~Graph();

  /// An array of the data. Its shape begins with kRows.
  Tensor input(const std::string& name, const Shape& shape, Type type = Type::real);
  /// Each member's own, and trained.
  Tensor parameter(const std::string& name, const Shape& shape, const Init& init = {});
  /// Each member's own, and changed only by `update` and by `Stack::set`.
  Tensor state(const std::string& name, const Shape& shape, const Init& init = {});
  /// Shared by all members. The values are in row-major order.
  Tensor constant(const std::vector<float>& values, const Shape& shape, Type type = Type::real);
  /// A layer on x's last axis, as PyTorch's `Linear`, with the parameters NAME.weight [outputs, inputs] and NAME.bias.
  Tensor dense(const std::string& name, const Tensor& x, int64_t outputs);
  // These are PyTorch's layers too, with its initial values and its names after NAME.
  /// `Conv1d` or `Conv2d`, as the window's `size` has one number or two.
  Tensor conv(const std::string& name, const Tensor& x, int64_t channels, const Shape& size, const Window& window = {});
  /// Of [rows, channels, ...]. Training renews its running statistics, which serve everywhere else.
  Tensor batch_norm(const std::string& name, const Tensor& x);
  /// From [rows, steps, features] to [rows, steps, width]. One that is `reversed` begins at the last step.
  Tensor lstm(const std::string& name, const Tensor& x, int64_t width, bool reversed = false);
  Tensor gru(const std::string& name, const Tensor& x, int64_t width, bool reversed = false);

  /// The integers below `count`, which may be kRows.
  Tensor arange(int64_t count);
  /// From 0 up to 1, or standard normal. Each call makes a tensor of its own, which each member draws anew for each of
  /// its steps. Only the first axis may be kRows.
  Tensor uniform(const Shape& shape);
  Tensor normal(const Shape& shape);
  Tensor rows();      ///< of this batch
  Tensor step();      ///< how many the member has taken
  Tensor training();  ///< false in `predict` and `evaluate`

  /// What `predict` gives. Its shape begins with kRows.
  void output(const Tensor& value);
  /// What `fit` makes small: one number, or one for each row, whose mean is then taken.
  void loss(const Tensor& value);
  /// A further such value, which `fit` keeps in its history.
  void record(const std::string& name, const Tensor& value);
  /// Gives a state its value for the next step. In a loop of one's own that happens in `backward`, and only if the
  /// value reads no input but the output's.
  void update(const Tensor& state, const Tensor& value);

  /// One line for each operation.
  std::string to_string() const;

 private:
  friend Computation& computation_of(Graph& graph);
  friend const Computation& computation_of(const Graph& graph);
  std::unique_ptr<Computation> computation_;
};

// Element by element. Shapes broadcast as in NumPy, and types widen from boolean to integer to real.

Tensor operator-(const Tensor& x);
Tensor operator+(const Tensor& a, const Tensor& b);
Tensor operator-(const Tensor& a, const Tensor& b);
Tensor operator*(const Tensor& a, const Tensor& b);
Tensor operator/(const Tensor& a, const Tensor& b);
inline Tensor& operator+=(Tensor& a, const Tensor& b) { return a = a + b; }
inline Tensor& operator-=(Tensor& a, const Tensor& b) { return a = a - b; }
inline Tensor& operator*=(Tensor& a, const Tensor& b) { return a = a * b; }
inline Tensor& operator/=(Tensor& a, const Tensor& b) { return a = a / b; }
Tensor pow(const Tensor& base, const Tensor& exponent);
/// At a tie the gradient goes to `b`, and none passes a plain number: maximum(x, 0) is relu(x).
Tensor maximum(const Tensor& a, const Tensor& b);
Tensor minimum(const Tensor& a, const Tensor& b);

Tensor exp(const Tensor& x);
Tensor log(const Tensor& x);
Tensor sqrt(const Tensor& x);
Tensor sin(const Tensor& x);
Tensor cos(const Tensor& x);
Tensor tanh(const Tensor& x);
Tensor sigmoid(const Tensor& x);
Tensor erf(const Tensor& x);
Tensor floor(const Tensor& x);
Tensor abs(const Tensor& x);
Tensor square(const Tensor& x);

Tensor operator<(const Tensor& a, const Tensor& b);
Tensor operator>(const Tensor& a, const Tensor& b);
Tensor operator<=(const Tensor& a, const Tensor& b);
Tensor operator>=(const Tensor& a, const Tensor& b);
Tensor equal(const Tensor& a, const Tensor& b);
Tensor operator!(const Tensor& condition);
Tensor operator&(const Tensor& a, const Tensor& b);
Tensor operator|(const Tensor& a, const Tensor& b);
Tensor where(const Tensor& condition, const Tensor& yes, const Tensor& no);
/// A real number becomes an integer by losing its fraction.
Tensor cast(const Tensor& x, Type type);

// Axes. A negative one counts from the end. The rows cannot be merged, split, sliced or joined.

/// One axis, several or, if left out, all.
struct Axes {
  std::vector<int> listed;

  Axes() = default;
  Axes(int axis) : listed{axis} {}  // NOLINT(google-explicit-constructor): sum(x, 1)
  Axes(std::initializer_list<int> axes) : listed(axes) {}
  template <std::floating_point Real>
  Axes(Real) = delete;  // for max(x, 0.5), write maximum(x, 0.5)
};

Tensor reshape(const Tensor& x, const Shape& shape);
Tensor broadcast_to(const Tensor& x, const Shape& shape);
/// Puts the axes in this order, or else swaps the last two.
Tensor transpose(const Tensor& x, const std::vector<int>& order = {});
/// From `start` up to `stop`, neither of which may be negative.
Tensor slice(const Tensor& x, int axis, int64_t start, int64_t stop);
Tensor concatenate(const std::vector<Tensor>& parts, int axis);
/// With so many of `value` before and after. A count below zero cuts.
Tensor pad(const Tensor& x, int axis, int64_t before, int64_t after, double value = 0);
/// As in NumPy: `take(table, tokens, 0)` is an embedding. Indices count from 0. One in the data or a constant that
/// is out of range is refused, and a computed one gives NaN.
Tensor take(const Tensor& x, const Tensor& indices, int axis);
Tensor take_along_axis(const Tensor& x, const Tensor& indices, int axis);

Tensor sum(const Tensor& x, const Axes& axes = {}, bool keep_axes = false);
Tensor mean(const Tensor& x, const Axes& axes = {}, bool keep_axes = false);
/// Along axes: for the larger of two, see `maximum`. Ties share the gradient.
Tensor max(const Tensor& x, const Axes& axes = {}, bool keep_axes = false);
Tensor min(const Tensor& x, const Axes& axes = {}, bool keep_axes = false);
/// As in NumPy: leading axes broadcast, and either may be a vector.
Tensor matmul(const Tensor& a, const Tensor& b);

// Along any axis but the rows.

Tensor cumsum(const Tensor& x, int axis = -1);
Tensor cumprod(const Tensor& x, int axis = -1);
/// The indices with which `take_along_axis` makes x rise. Ties keep their order, and NaN comes last.
Tensor argsort(const Tensor& x, int axis = -1);

// Parts of networks.

Tensor relu(const Tensor& x);
/// Any that the option `activation` can name.
Tensor activate(const Tensor& x, std::string_view activation);
Tensor softplus(const Tensor& x);
Tensor softmax(const Tensor& x, int axis = -1);
Tensor log_softmax(const Tensor& x, int axis = -1);
/// Gives the last axis mean 0 and variance 1, with 1e-5 added to the variance. It has no parameters.
Tensor layer_norm(const Tensor& x);
/// In training, at each member's own rate, which is the option `dropout`; or at a rate given here. Only x's first axis
/// may be the rows.
Tensor dropout(const Tensor& x);
Tensor dropout(const Tensor& x, double rate);
/// One for each of the integer `labels`. The logits have a further, last axis for the classes.
Tensor cross_entropy(const Tensor& logits, const Tensor& labels);
/// Over [..., steps, features]: softmax(query key' / sqrt(features)) value. A query sees a key where `allowed`, which
/// broadcasts to [..., queries, keys]. One that sees none gives zeros.
Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& allowed = 1);

// Over [..., channels, length] or [..., channels, height, width], with PyTorch's weights.

/// The weights are [outputs, channels / groups, the window's size...].
Tensor conv(const Tensor& x, const Tensor& weight, const Window& window = {});
/// The weights are [channels, outputs / groups, the window's size...]. The padding is cut from the result.
Tensor conv_transpose(const Tensor& x, const Tensor& weight, const Window& window = {});
/// Over as many last axes as `size` has numbers. Of equal values, the first gets the gradient.
Tensor max_pool(const Tensor& x, const Shape& size, const Window& window = {});
/// Padding counts as zeros.
Tensor avg_pool(const Tensor& x, const Shape& size, const Window& window = {});

// Derivatives.

/// The gradient of sum(y) by x: an input, a parameter, or any real tensor that y is computed from. The result can be
/// differentiated again.
Tensor grad(const Tensor& y, const Tensor& x);
/// x, with a gradient of zero.
Tensor stop_gradient(const Tensor& x);
/// y, with a derivative of one's own. `backward` takes the gradient by y, and returns that by each of `xs`.
Tensor with_gradient(const Tensor& y, const std::vector<Tensor>& xs,
                     const std::function<std::vector<Tensor>(const Tensor& dy)>& backward);

}  // namespace manyfit::graph
