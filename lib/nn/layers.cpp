#include "lib/nn/layers.hpp"

#include <algorithm>
#include <cmath>

#include "lib/core/fail.hpp"
#include "lib/graph/axes.hpp"
#include "lib/graph/primitives/primitive.hpp"
#include "lib/math/layers.hpp"
#include "lib/nn/composites.hpp"

namespace manyfit::graph {
namespace {

using primitives::need;

int64_t checked_width(int64_t width, const char* what) {
  if (width < 1 || width > Layers::kMaxWidth)
    refuse("{} must number from 1 to {}, not {}.", what, Layers::kMaxWidth, width);
  return width;
}

int64_t width_of(const Tensor& x) {
  need(x.shape().size() == 2 && x.shape()[1] != kRows && x.type() == Type::real, "it takes real [rows, width]");
  return x.shape()[1];
}

void check_embedding(const Tensor& x, int64_t embedded, int64_t width) {
  if (embedded < 1 || embedded > width_of(x)) refuse("A layer cannot embed {} of {} inputs.", embedded, width_of(x));
  checked_width(embedded * checked_width(width, "The numbers in an embedding"), "The numbers in all embeddings");
}

Tensor within_limit(const Tensor& y) {
  checked_width(width_of(y), "A layer's units");
  return y;
}

Tensor drop(const Tensor& x, const Tensor& rate, uint32_t stream) {
  return x * where(uniform(nodes_of(x), x.shape(), stream) < rate, 0, 1 / (1 - rate));
}

// The definitions of the layers that have kernels.

Tensor define_dropout(Operands operands, const Node& call) {
  need(call.integers.size() == 1 && std::in_range<uint32_t>(call.integers[0]), "it lacks a stream");
  return drop(operands[0], fact(nodes_of(operands), Fact::dropout), static_cast<uint32_t>(call.integers[0]));
}

Tensor define_scale(Operands operands, const Node& call) {
  const auto& [x, weight, bias] = std::tie(operands[0], operands[1], operands[2]);
  need(weight.shape() == Shape{width_of(x)} && bias.shape() == weight.shape(), "each input needs a weight and a bias");
  need(call.numbers.size() == 1 && std::isfinite(static_cast<float>(call.numbers[0])), "its gain is not finite");
  return x * (1 + call.numbers[0] * weight) + bias;
}

/// Ba et al. 2016. With a scale after it, it computes what PyTorch's LayerNorm does.
Tensor define_layer_norm(Operands operands, const Node& /*call*/) {
  const Tensor centred = operands[0] - mean(operands[0], -1, true);
  return centred * (1 / sqrt(mean(square(centred), -1, true) + 1e-5));
}

/// The rows go last, so that one product mixes each number's own waves.
Tensor define_periodic(Operands operands, const Node& /*call*/) {
  const auto& [x, frequency, phase, weight] = std::tie(operands[0], operands[1], operands[2], operands[3]);
  need(width_of(x) > 0 && frequency.shape().size() == 2 && phase.shape() == frequency.shape() &&
           weight.shape() == with_axis(phase.shape(), 0, layers::kPeriodicOutputs),
       "each wave needs a frequency, a phase and three weights");
  const int64_t numbers = frequency.shape()[0];
  const int64_t rows = x.shape()[0];
  const auto in_radians = [](const Tensor& turns) { return reshape(turns * (2 * kPi), with_axis(turns.shape(), 2)); };
  const Tensor columns = reshape(transpose(slice(x, 1, 0, numbers)), {numbers, 1, rows});
  const Tensor mixed = matmul(transpose(weight, {1, 0, 2}), cos(columns * in_radians(frequency) + in_radians(phase)));
  return concatenate({x, transpose(reshape(mixed, {numbers * layers::kPeriodicOutputs, rows}))}, 1);
}

Tensor define_lookup(Operands operands, const Node& call) {
  const auto& [x, table] = std::tie(operands[0], operands[1]);
  need(call.integers.size() == 1 && call.integers[0] > 0 && table.shape().size() == 2, "it needs codes and a table");
  const int64_t passed = width_of(x) - call.integers[0];
  const Tensor codes = slice(x, 1, passed, width_of(x));
  const Tensor entry = cast(where((codes > 0) & (codes < table.shape()[0]), codes, 0), Type::integer);
  const Tensor found = take_nearest(table, entry, 0);
  const Tensor learning = where(reshape(entry > 0, with_axis(entry.shape(), 2)), found, stop_gradient(found));
  const Tensor embedded = reshape(learning, {x.shape()[0], call.integers[0] * table.shape()[1]});
  return passed == 0 ? embedded : concatenate({slice(x, 1, 0, passed), embedded}, 1);
}

}  // namespace

constinit const Composite composites::kDropout{"dropout", 1, define_dropout};
constinit const Composite composites::kScale{"scale", 3, define_scale};
constinit const Composite composites::kLayerNorm{"layer_norm", 1, define_layer_norm};
constinit const Composite composites::kPeriodic{"periodic", 4, define_periodic};
constinit const Composite composites::kLookup{"lookup", 2, define_lookup};

Tensor Layers::input(int64_t width) {
  return declare(computation_, {Role::input, "x", {kRows, checked_width(width, "A network's inputs")}});
}

Tensor Layers::dense(const Tensor& x, int64_t outputs) {
  begin("layers");
  return affine(x, checked_width(outputs, "A layer's units"));
}

Tensor Layers::affine(const Tensor& x, int64_t outputs) {
  const int64_t inputs = x.shape().back();
  const auto initial = [bound = 1 / std::sqrt(static_cast<float>(inputs))](float unit) { return unit * bound; };
  const Tensor weight = parameter("weight", {outputs, inputs}, initial);
  const Tensor bias = parameter("bias", {outputs}, initial);
  return matmul(x, transpose(weight)) + bias;
}

Tensor Layers::scale(const Tensor& x, float gain) {
  begin("scale");
  return call(composites::kScale, {x, parameter("weight", {width_of(x)}), parameter("bias", {width_of(x)})}, {},
              {gain});
}

Tensor Layers::norm(const Tensor& x) {
  begin("norm");
  return layer_norm(x);
}

Tensor Layers::periodic(const Tensor& x, int64_t numbers, int64_t waves, float highest) {
  begin("periodic");
  check_embedding(x, numbers, waves);
  // Frequencies spread over orders of magnitude: half of the waves are nearly straight, and a few can tell close values
  // apart.
  const auto frequency = [highest](float unit) { return highest * unit * (unit * unit) * (unit * unit); };
  const auto phase = [](float unit) { return unit / 2; };
  const auto weight = [root = std::sqrt(static_cast<float>(waves))](float unit) { return unit / root; };
  return within_limit(
      call(composites::kPeriodic,
           {x, parameter("frequency", {numbers, waves}, frequency), parameter("phase", {numbers, waves}, phase),
            parameter("weight", {layers::kPeriodicOutputs, numbers, waves}, weight)}));
}

Tensor Layers::lookup(const Tensor& x, int64_t codes, int64_t entries, int64_t width) {
  begin("lookup");
  check_embedding(x, codes, width);
  const Tensor table = parameter("weight", {checked_width(entries, "The embedded categories"), width});
  return within_limit(call(composites::kLookup, {x, table}, {codes}));
}

Tensor Layers::dropout(const Tensor& x) const { return call(composites::kDropout, {x}, {stream_}); }

void Layers::begin(const std::string& kind) {
  if (++depth_ > kMaxDepth) refuse("A network may have at most {} layers.", kMaxDepth);
  prefix_ = fmt::format("{}.{}", kind, counts_[kind]++);
  stream_ = computation_.nodes->new_stream();
  draws_ = 0;
}

Tensor Layers::parameter(const char* name, const Shape& shape, Initial initial) {
  Variable variable{
      .role = Role::parameter, .name = prefix_ + "." + name, .shape = shape, .stream = stream_, .first_draw = draws_};
  if (initial) {
    variable.initialize = [of_unit = std::move(initial)](std::span<float> values) {
      std::ranges::transform(values, values.begin(), std::ref(of_unit));
    };
  }
  Tensor made = declare(computation_, std::move(variable));
  draws_ += count_of(shape);
  return made;
}

Tensor Graph::dense(const std::string& name, const Tensor& x, int64_t outputs) {
  explained("dense", {x}, [&] {
    need(!x.shape().empty() && x.shape().back() != kRows, "it needs a last axis that is not the rows");
    return x;
  });
  Layers layer(*this);
  layer.begin(name);
  layer.prefix_ = name;
  return layer.affine(x, outputs);
}

Tensor layer_norm(const Tensor& x) {
  return explained("layer_norm", {x}, [&] { return call(composites::kLayerNorm, {cast(x, Type::real)}); });
}

Tensor dropout(const Tensor& x) {
  return explained("dropout", {x},
                   [&] { return call(composites::kDropout, {cast(x, Type::real)}, {nodes_of(x).new_stream()}); });
}

Tensor dropout(const Tensor& x, double rate) {
  return explained("dropout", {x}, [&] {
    if (!(rate >= 0 && rate < 1)) refuse("the rate must be from 0 to below 1, not {}", rate);
    Nodes& nodes = nodes_of(x);
    return where(fact(nodes, Fact::training), drop(x, rate, nodes.new_stream()), x);
  });
}

}  // namespace manyfit::graph
