#include "lib/nn/text/builder.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include <fmt/ranges.h>

#include "lib/core/fail.hpp"
#include "lib/graph/limits.hpp"
#include "lib/graph/node.hpp"
#include "lib/nn/activations.hpp"

namespace manyfit::text {
namespace {

using graph::kRows;
using graph::Shape;
using graph::Tensor;

/// What passes from layer to layer. Beside the rows it has an axis of channels, or features, and perhaps some of
/// positions, or steps. Each layer finds the channels where the last one left them.
struct Signal {
  Tensor x;
  bool has_channels_first;

  Shape row() const { return {x.shape().begin() + 1, x.shape().end()}; }
  int rank() const { return static_cast<int>(x.shape().size()) - 1; }
  int channel_axis() const { return has_channels_first ? 1 : rank(); }
  int64_t channels() const { return x.shape()[channel_axis()]; }

  /// With the channels first, or else last.
  Tensor laid_out(bool channels_first) const {
    if (channels_first == has_channels_first || rank() == 1) return x;
    std::vector<int> order(x.shape().size());
    std::iota(order.begin(), order.end(), 0);
    std::rotate(order.begin() + 1, channels_first ? order.end() - 1 : order.begin() + 2, order.end());
    return transpose(x, order);
  }

  /// After a layer that wants the channels first, or else last. They go back to where they were.
  Signal through(bool channels_first, const auto& layer) const {
    return {Signal{layer(laid_out(channels_first)), channels_first}.laid_out(has_channels_first), has_channels_first};
  }
};

Tensor flattened(const Tensor& x) { return reshape(x, {kRows, graph::count_of(x.shape())}); }

class Builder {
 public:
  NetworkText::Built network(const Layers& layers, const Shape& row, bool has_channels_first, int outputs) && {
    input_ = graph::explained("A network's input of " + graph::to_text(row), {}, [&] {
      if (row.empty() || std::ranges::min(row) < 1) refuse("it needs one or more axes, and none may be empty");
      graph::check_limits(row);
      return reshape(graph_.input("x", {kRows, graph::count_of(row)}), graph::with_axis(row, 0, kRows));
    });
    const Signal features = chain(layers, {input_, has_channels_first}, 0);
    graph_.output(listed("output", features, 0, [&] {
                    return Signal{graph_.dense("output", flattened(features.x), outputs), false};
                  }).x);
    return {std::move(graph_), std::move(summaries_)};
  }

 private:
  Signal chain(const Layers& layers, Signal signal, int depth) {
    for (const Layer& layer : layers) {
      signal = layer.word == Word::residual
                   ? residual(layer, signal, depth)
                   : listed(to_text(layer), signal, depth, [&] { return apply(layer, signal); });
    }
    return signal;
  }

  /// Adds a layer with its summary, and says which it was if it refuses.
  Signal listed(const std::string& text, const Signal& in, int depth, const std::function<Signal()>& add) {
    const graph::Tensors& variables = computation_of(graph_).variables;
    const size_t declared = variables.size();
    try {
      Signal out = add();
      int64_t parameters = 0;
      for (const Tensor& own : std::span(variables).subspan(declared))
        parameters += node_of(own).is(graph::Role::parameter) ? graph::count_of(own.shape()) : 0;
      summaries_.push_back({text, out.row(), parameters, depth});
      return out;
    } catch (const InputError& reason) {
      misfit(summaries_.size(), text, in, reason.what());
    }
  }

  [[noreturn]] static void misfit(size_t index, std::string_view text, const Signal& in, std::string_view reason) {
    refuse("Layer {} of ⟦network⟧, {}, cannot take {}. {}", index + 1, text, graph::to_text(in.row()), reason);
  }

  Signal residual(const Layer& layer, const Signal& in, int depth) {
    const size_t index = summaries_.size();
    summaries_.push_back({"residual", in.row(), 0, depth});
    const Signal branch = chain(layer.inner, in, depth + 1);
    const Signal out{branch.laid_out(in.has_channels_first), in.has_channels_first};
    if (out.row() != in.row()) {
      misfit(index, to_text(layer), in,
             fmt::format("Its layers give {}, which it cannot add to that. End them with the shape that they got.",
                         graph::to_text(out.row())));
    }
    return {in.x + out.x, in.has_channels_first};
  }

  Signal apply(const Layer& layer, const Signal& in) {
    const auto like_in = [&](const Tensor& x) { return Signal{x, in.has_channels_first}; };
    if (layer.word == Word::activation) return like_in(activate(in.x, layer.activation));
    const std::string name = fmt::format("{}.{}", name_of(layer.word), counts_[layer.word]++);
    const Shape& sizes = layer.sizes;
    switch (layer.word) {
      case Word::transpose: return transposed(in);
      case Word::dense: return like_in(graph_.dense(name, in.x, sizes[0]));
      case Word::conv: return convolution(name, in, sizes[0], sizes[1], sizes.size() > 2 ? sizes[2] : 1);
      case Word::maxpool: return pooling(graph::max_pool, in, sizes[0]);
      case Word::avgpool: return pooling(graph::avg_pool, in, sizes[0]);
      case Word::flatten: return like_in(flattened(in.x));
      case Word::mean: return like_in(mean_of_positions(in));
      case Word::last: return like_in(last_step(as_steps(in)));
      case Word::embed: return like_in(embedding(name, in.x, sizes[0], sizes[1]));
      case Word::lstm: return {graph_.lstm(name, as_recurrent_steps(in), sizes[0]), false};
      case Word::gru: return {graph_.gru(name, as_recurrent_steps(in), sizes[0]), false};
      case Word::transformer: return {transformer(name, as_steps(in), sizes[0], sizes[1]), false};
      case Word::batchnorm: return in.through(true, [&](const Tensor& x) { return graph_.batch_norm(name, x); });
      case Word::layernorm: return in.through(false, [&](const Tensor& x) { return normalised(name, x); });
      case Word::dropout: return like_in(layer.rate > 0 ? dropout(in.x, layer.rate) : in.x);
      default: fail("The word '{}' has no layer.", name);
    }
  }

  /// Refuses a signal without positions, or with more than `most` axes of them.
  void need_positions(const Signal& in, int most, std::string_view wanted) const {
    if (in.rank() > 1 && in.rank() - 1 <= most) return;
    if (in.rank() == 1 && input_.shape().size() > 2)
      refuse("It needs {}. Put it before the layer that leaves one axis.", wanted);
    const int64_t values = graph::count_of(input_.shape());
    const Shape example = in.has_channels_first ? Shape{1, values} : Shape{values, 1};
    refuse("It needs {}. Arrange the inputs so, as with {}.", wanted,
           setting("input_shape", fmt::format("{}", fmt::join(example, ","))));
  }

  void need_image(const Signal& in) const { need_positions(in, 2, "[channels, length] or [channels, height, width]"); }

  Tensor as_steps(const Signal& in) const {
    need_positions(in, 1, "[steps, features]");
    return in.laid_out(false);
  }

  Tensor as_recurrent_steps(const Signal& in) const {
    const Tensor x = as_steps(in);
    if (x.shape()[1] > graph::kMaxRecurrentSteps)
      refuse("It can go through {} steps at most. {}", graph::kMaxRecurrentSteps, how_to_shorten(x.shape()[1]));
    return x;
  }

  std::string how_to_shorten(int64_t steps) const {
    constexpr int64_t kComfortableSteps = 1000;
    // At the start of the text, a convolution would take the steps for channels.
    return fmt::format("Shorten the sequence before it, as with avgpool({0}) or with a stride: {1}conv(16,{0},{0}).",
                       std::max<int64_t>(2, (steps - 1) / kComfortableSteps + 1),
                       summaries_.empty() ? "transpose " : "");
  }

  Signal transposed(const Signal& in) const {
    need_positions(in, graph::kMaxRank, "channels and positions");
    return {in.laid_out(!in.has_channels_first), !in.has_channels_first};
  }

  /// Padded as by PyTorch's "same": of an odd number of zeros, the greater half comes after.
  Signal convolution(const std::string& name, const Signal& in, int64_t channels, int64_t size, int64_t stride) {
    need_image(in);
    const graph::Window window{.stride = {stride}, .padding = {(size - 1) / 2}, .padding_after = {size / 2}};
    return in.through(true, [&](const Tensor& x) {
      constexpr int64_t kLargestUsual = 11;  // a deep network may bring such a kernel to a single position
      const Shape positions(x.shape().begin() + 2, x.shape().end());
      const Shape kernel(positions.size(), size);
      if (size > std::max(kLargestUsual, 2 * std::ranges::max(positions))) {
        refuse(
            "Its window of {} is far larger than the {} positions, and would mostly see padding. Use a smaller one, or "
            "see whether the channels are on the other side, which transpose says.",
            graph::to_text(kernel), graph::to_text(positions));
      }
      return graph_.conv(name, x, channels, kernel, window);
    });
  }

  Signal pooling(decltype(graph::max_pool)* pool, const Signal& in, int64_t size) const {
    need_image(in);
    return in.through(true, [&](const Tensor& x) {
      const Shape positions(x.shape().begin() + 2, x.shape().end());
      const Shape window(positions.size(), size);
      if (std::ranges::min(positions) < size) {
        refuse("Its window of {} is larger than the {} positions. Pool less, or less often.", graph::to_text(window),
               graph::to_text(positions));
      }
      return pool(x, window, {});
    });
  }

  Tensor mean_of_positions(const Signal& in) const {
    need_positions(in, graph::kMaxRank, "[steps, features], or channels with positions");
    graph::Axes positions;
    for (int axis = 1; axis <= in.rank(); ++axis) {
      if (axis != in.channel_axis()) positions.listed.push_back(axis);
    }
    return mean(in.x, positions);
  }

  static Tensor last_step(const Tensor& x) { return flattened(slice(x, 1, x.shape()[1] - 1, x.shape()[1])); }

  /// Ids of [steps, 1] are a sequence too, not an image.
  Tensor embedding(const std::string& name, Tensor ids, int64_t tokens, int64_t width) {
    if (std::ranges::max(ids.shape()) == graph::count_of(ids.shape())) ids = flattened(ids);
    return take(graph_.parameter(name + ".weight", {tokens, width}, {.normal = 1}), cast(ids, graph::Type::integer), 0);
  }

  /// PyTorch's LayerNorm, over the last axis.
  Tensor normalised(const std::string& name, const Tensor& x) {
    const Shape width{x.shape().back()};
    if (width[0] == 1) refuse("It would normalise a single feature to 0. Widen it first, as with dense(16).");
    const Tensor weight = graph_.parameter(name + ".weight", width, {.mean = 1});
    const Tensor bias = graph_.parameter(name + ".bias", width);
    return layer_norm(x) * weight + bias;
  }

  /// PyTorch's MultiheadAttention. Each of its three projections is a layer of its own here, so none is sliced.
  Tensor self_attention(const std::string& name, const Tensor& x, int64_t heads) {
    const int64_t steps = x.shape()[1];
    const int64_t width = x.shape()[2];
    const auto projected = [&](const char* part, double bound, const Tensor& from) {
      const Tensor weight = graph_.parameter(name + part + ".weight", {width, width}, {.uniform = bound});
      const Tensor bias = graph_.parameter(name + part + ".bias", {width});
      return matmul(from, transpose(weight)) + bias;
    };
    const auto by_head = [&](const char* part) {
      const double glorot = std::sqrt(6.0 / static_cast<double>(width + 3 * width));
      return transpose(reshape(projected(part, glorot, x), {kRows, steps, heads, width / heads}), {0, 2, 1, 3});
    };
    const Tensor query = by_head(".query");
    const Tensor key = by_head(".key");
    const Tensor mixed = transpose(attention(query, key, by_head(".value")), {0, 2, 1, 3});
    return projected(".out_proj", 1 / std::sqrt(static_cast<double>(width)), reshape(mixed, x.shape()));
  }

  /// PyTorch's TransformerEncoderLayer with `norm_first`, which trains without a warm-up (Xiong et al. 2020).
  Tensor transformer(const std::string& name, Tensor x, int64_t heads, int64_t hidden) {
    const int64_t width = x.shape()[2];
    if (width % heads != 0) {
      refuse("Its {} heads must divide the {} features, as they would in [{}, {}]. Put dense({}) before it.", heads,
             width, x.shape()[1], 8 * heads, 8 * heads);
    }
    // A score passes through several operations, and all count towards what a graph may compute.
    constexpr double kMostScores = static_cast<double>(graph::kMaxComputedValues) / 8;
    const int64_t steps = x.shape()[1];
    scores_ += static_cast<double>(heads) * static_cast<double>(steps) * static_cast<double>(steps);
    if (scores_ > kMostScores)
      refuse("Each head scores every pair of steps, and {} steps make too many. {}", steps, how_to_shorten(steps));
    // Positions start about as large as the features, so that attention can tell them apart from the first step.
    if (counts_[Word::transformer] == 1) x += graph_.parameter("positions.weight", {steps, width}, {.normal = 0.5});
    x += self_attention(name + ".self_attn", normalised(name + ".norm1", x), heads);
    const Tensor inner = relu(graph_.dense(name + ".linear1", normalised(name + ".norm2", x), hidden));
    return x + graph_.dense(name + ".linear2", inner, width);
  }

  graph::Graph graph_;
  Tensor input_;
  std::map<Word, int> counts_;
  double scores_ = 0;  ///< of all attention so far, for one row
  std::vector<LayerSummary> summaries_;
};

}  // namespace

NetworkText::Built build(const Layers& layers, const Shape& row_shape, bool has_channels_first, int outputs) {
  return Builder().network(layers, row_shape, has_channels_first, outputs);
}

}  // namespace manyfit::text
