#include "ensemble/export/portable/onnx/layers.hpp"

#include <algorithm>

#include "lib/core/vectors.hpp"
#include "lib/nn/composites.hpp"
#include "lib/nn/convolution.hpp"

namespace manyfit::portable::onnx {
namespace {

namespace composites = graph::composites;
using graph::Node;
using graph::Shape;
using graph::Slide;
using Slides = std::vector<Slide>;

/// For Reshape: an axis of all that is left, which are the rows and any other leading axes.
constexpr int64_t kBatch = -1;

Shape last_axes(const Tensor& x, size_t count) {
  return {x.shape().end() - static_cast<ptrdiff_t>(count), x.shape().end()};
}

Shape joined(Shape first, const Shape& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// All that come before, and then all that come after.
Integers pads_of(const Slides& slides) {
  return joined(collect<int64_t>(slides, &Slide::before), collect<int64_t>(slides, &Slide::after));
}

std::vector<Message> window_attributes(const Slides& slides, const Integers& pads) {
  return {integers_attribute("kernel_shape", collect<int64_t>(slides, &Slide::size)),
          integers_attribute("strides", collect<int64_t>(slides, &Slide::stride)),
          integers_attribute("dilations", collect<int64_t>(slides, &Slide::dilation)),
          integers_attribute("pads", pads)};
}

class LayerWriter {
 public:
  LayerWriter(GraphWriter& writer, const Layer& layer)
      : writer_(writer), layer_(layer), y_(layer.result), node_(node_of(y_)), members_(layer.members) {}

  /// Each member's channels are groups of their own in one convolution.
  Name convolution() {
    const Slides slides = slides_of(node_);
    const bool is_transposed = node_.is(composites::kConvTranspose);
    const int64_t copies = layer_.shares_input ? 1 : members_;
    Shape image = last_axes(operand_of(y_), slides.size() + 1);
    Name x = layer_.operands[0];
    if (copies > 1) x = transposed(x, {copies, kBatch, graph::count_of(image)}, {1, 0, 2});
    image[0] *= copies;
    x = reshaped(x, joined({kBatch}, image));
    Shape filters = operand_of(y_, 1).shape();
    filters[0] *= members_;

    // The operators take no padding below zero.
    const Integers pads = pads_of(slides);
    const bool pads_apart = std::ranges::min(pads) < 0;
    std::vector<Message> attributes = window_attributes(slides, pads_apart ? Integers(pads.size()) : pads);
    attributes.push_back(integer_attribute("group", copies * node_.integers[0]));
    if (pads_apart && !is_transposed) x = padded(x, pads);
    Name y =
        writer_.apply(is_transposed ? "ConvTranspose" : "Conv", {x, reshaped(layer_.operands[1], filters)}, attributes);
    if (pads_apart && is_transposed) y = padded(y, collect<int64_t>(pads, std::negate()));
    if (members_ == 1) return y;
    return transposed(y, {kBatch, members_, graph::count_of(last_axes(y_, image.size()))}, {1, 0, 2});
  }

  /// Members are only more rows.
  Name pooling() {
    const Slides slides = slides_of(node_);
    const Tensor x = operand_of(y_);
    const size_t leading = x.shape().size() - slides.size();
    const int64_t channels = leading > 0 ? std::max<int64_t>(x.shape()[leading - 1], 1) : 1;
    std::vector<Message> attributes = window_attributes(slides, pads_of(slides));
    const bool averages = node_.is(composites::kAvgPool);
    if (averages) attributes.push_back(integer_attribute("count_include_pad", 1));
    return writer_.apply(averages ? "AveragePool" : "MaxPool",
                         {reshaped(layer_.operands[0], joined({kBatch, channels}, last_axes(x, slides.size())))},
                         attributes);
  }

  /// These operators have no groups, so each member gets one of its own.
  Name recurrence() {
    const bool is_lstm = node_.is(composites::kLstm);
    const Shape sequence = last_axes(operand_of(y_), 2);
    const int64_t steps = sequence[0];
    const auto width = static_cast<int64_t>(width_of(y_));
    // tract ignores the attribute `direction`.
    const auto in_order_of_work = [&](const Name& x, int64_t axis) {
      if (node_.integers[0] == 0) return x;
      return gathered(x, collect<int64_t>(indices(steps), [&](size_t step) { return steps - 1 - step; }), axis);
    };
    // On a batch without rows, ONNX Runtime ends the process.
    const auto with_spare_row = [&](const Name& x, int64_t count, int64_t size) {
      const Name zeros =
          writer_.apply("Expand", {writer_.constant({{0}}, Type::real, {}), writer_.integers({count, 1, size})});
      return concatenated({reshaped(x, {count, kBatch, size}), zeros}, 1);
    };
    const Name by_step =
        in_order_of_work(transposed(layer_.operands[0], joined({members_, kBatch}, sequence), {0, 2, 1, 3}), 1);
    const auto first_state = [&](size_t operand) {
      return by_member(with_spare_row(layer_.operands[operand], members_, width));
    };
    // From PyTorch's order of gates to ONNX's: i, o, f, g, or z, r, n.
    const Integers order = is_lstm ? Integers{0, 3, 1, 2} : Integers{1, 0, 2};
    const int64_t units = std::ssize(order) * width;
    const auto gates = [&](size_t operand, const Shape& shape) {
      const Name apart = reshaped(layer_.operands[operand], {members_, std::ssize(order), kBatch});
      return reshaped(gathered(apart, order, 1), joined({members_, units}, shape));
    };
    const Name biases = is_lstm ? writer_.apply("Pad", {gates(3, {}), writer_.integers({0, 0, 0, units})})
                                : concatenated({gates(3, {}), gates(4, {})}, 1);

    std::vector<std::vector<Name>> inputs{by_member(with_spare_row(by_step, members_ * steps, sequence[1]), steps),
                                          by_member(gates(1, {sequence[1]})),
                                          by_member(gates(2, {width})),
                                          by_member(biases),
                                          std::vector<Name>(members_),  // no lengths
                                          first_state(is_lstm ? 4 : 5)};
    std::vector attributes{integer_attribute("hidden_size", width)};
    if (is_lstm) inputs.push_back(first_state(5));
    if (!is_lstm) attributes.push_back(integer_attribute("linear_before_reset", 1));

    std::vector<Name> hidden;
    std::vector<Name> cells;
    for (int64_t member = 0; member < members_; ++member) {
      const auto own = collect<Name>(inputs, [&](const std::vector<Name>& each) { return each[member]; });
      const std::vector<Name> outputs = writer_.apply_many(is_lstm ? "LSTM" : "GRU", own, attributes, is_lstm ? 3 : 1);
      hidden.push_back(outputs.front());
      cells.push_back(outputs.back());
    }
    Name all = in_order_of_work(concatenated(hidden, 1), 0);  // [steps, members, batch, width]
    if (is_lstm) all = concatenated({all, reshaped(concatenated(cells, 0), {1, members_, kBatch, width})}, 0);
    all = writer_.apply("Slice", {all, writer_.integers({0}), writer_.integers({-1}), writer_.integers({2})});
    return writer_.apply("Transpose", {all}, {integers_attribute("perm", {1, 2, 0, 3})});
  }

 private:
  Name reshaped(const Name& x, const Shape& shape) { return writer_.apply("Reshape", {x, writer_.integers(shape)}); }
  Name transposed(const Name& x, const Shape& shape, const Integers& order) {
    return writer_.apply("Transpose", {reshaped(x, shape)}, {integers_attribute("perm", order)});
  }
  Name concatenated(const std::vector<Name>& parts, int64_t axis) {
    return writer_.apply("Concat", parts, {integer_attribute("axis", axis)});
  }
  Name gathered(const Name& x, const Integers& places, int64_t axis) {
    return writer_.apply("Gather", {x, writer_.integers(places)}, {integer_attribute("axis", axis)});
  }
  /// Cuts the first axis, of which a member has `each`.
  std::vector<Name> by_member(const Name& x, int64_t each = 1) {
    return writer_.apply_many("Split", {x, writer_.integers(Integers(members_, each))}, {}, members_);
  }

  /// Of [batch, channels, ...], with zeros. What is below zero is then cut off.
  Name padded(const Name& x, const Integers& pads) {
    const size_t rank = pads.size() / 2;
    Integers added(2 * (2 + rank));
    Integers starts;
    Integers ends;
    for (size_t i = 0; i < rank; ++i) {
      added[2 + i] = std::max<int64_t>(pads[i], 0);
      added[4 + rank + i] = std::max<int64_t>(pads[rank + i], 0);
      starts.push_back(std::max<int64_t>(-pads[i], 0));
      ends.push_back(pads[rank + i] < 0 ? pads[rank + i] : INT32_MAX);
    }
    const Name wide = std::ranges::max(added) > 0 ? writer_.apply("Pad", {x, writer_.integers(added)}) : x;
    const auto axes = collect<int64_t>(indices(rank, 2), std::identity());
    return writer_.apply("Slice", {wide, writer_.integers(starts), writer_.integers(ends), writer_.integers(axes)});
  }

  GraphWriter& writer_;
  const Layer& layer_;
  const Tensor& y_;
  const Node& node_;
  int64_t members_;
};

bool is_convolution(const Node& node) { return node.is(composites::kConv) || node.is(composites::kConvTranspose); }
bool is_pooling(const Node& node) { return node.is(composites::kMaxPool) || node.is(composites::kAvgPool); }

}  // namespace

bool is_layer(const Node& composite) {
  constexpr size_t kMostPooledAxes = 3;
  if (composite.type != Type::real) return false;
  if (!is_pooling(composite))
    return is_convolution(composite) || composite.is(composites::kLstm) || composite.is(composites::kGru);
  // Runtimes refuse a window that may lie wholly in the padding, or differ on it.
  const Slides slides = slides_of(composite);
  return slides.size() <= kMostPooledAxes && std::ranges::all_of(slides, [](const Slide& slide) {
           return std::min(slide.before, slide.after) >= 0 && std::max(slide.before, slide.after) < slide.size &&
                  slide.dilation == 1;
         });
}

bool can_share_input(const Node& layer) { return layer.is(composites::kConv) && layer.integers[0] == 1; }

Name write_layer(GraphWriter& writer, const Layer& layer) {
  LayerWriter own(writer, layer);
  const Node& node = node_of(layer.result);
  return is_convolution(node) ? own.convolution() : is_pooling(node) ? own.pooling() : own.recurrence();
}

}  // namespace manyfit::portable::onnx
