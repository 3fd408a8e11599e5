// Convolutions and pooling. A window is a view, so a convolution is one product, and nothing is unfolded in memory.
#include "lib/nn/convolution.hpp"

#include <algorithm>
#include <cmath>

#include <manyfit/detail/graph.hpp>

#include "lib/core/fail.hpp"
#include "lib/core/vectors.hpp"
#include "lib/graph/axes.hpp"
#include "lib/graph/primitives/primitive.hpp"
#include "lib/nn/composites.hpp"

namespace manyfit::graph {
namespace {

using primitives::need;
using Slides = std::vector<Slide>;

constexpr size_t kNumbersOfSlide = 5;

/// The last axes of x become [positions, taps] each.
Tensor all_windows(Tensor x, const Slides& slides) {
  const auto first = static_cast<int>(x.shape().size() - slides.size());
  for (int axis = first; const Slide& slide : slides) x = pad(x, axis++, slide.before, slide.after);
  for (int axis = first; const Slide& slide : slides) {
    x = detail::windows(x, axis, slide.size, slide.stride, slide.dilation);
    axis += 2;
  }
  return x;
}

/// The axes of a convolution's product: the leading ones, any groups, two of channels, and [positions, taps] for each
/// axis of the image.
class ProductAxes {
 public:
  ProductAxes(Operands operands, const Node& call) : slides(slides_of(call)), groups(call.integers[0]) {
    const Shape& x = operands[0].shape();
    const Shape& weight = operands[1].shape();
    need(operands[0].type() == operands[1].type() && is_real(operands[0].type()), "both must be real");
    need(weight.size() == slides.size() + 2 && row_axes(weight) == 0 &&
             std::ranges::equal(std::span(weight).subspan(2), slides, {}, {}, &Slide::size),
         "the weights need two axes of channels, and then those of the window");
    if (x.size() <= slides.size()) refuse("it needs an axis of channels, and {} to slide over", slides.size());
    leading.assign(x.begin(), x.end() - std::ssize(slides) - 1);
    channels = x[leading.size()];
    need(channels != kRows, "the rows cannot be the channels");
    if (weight[0] % groups != 0) refuse("{} channels cannot be divided into {} groups", weight[0], groups);
    weights = reshape(operands[1], of(Shape(leading.size(), 1), weight[0] / groups, weight[1], 1, sizes()));
  }

  /// `positions` and `taps` give a size for each axis of the image, or 1 for all.
  Shape of(Shape shape, int64_t first, int64_t second, const auto& positions, const auto& taps) const {
    if (groups > 1) shape.push_back(groups);
    shape.insert(shape.end(), {first, second});
    for (size_t i = 0; i < slides.size(); ++i) shape.insert(shape.end(), {size_at(positions, i), size_at(taps, i)});
    return shape;
  }
  int64_t first_channel_axis() const { return std::ssize(leading) + (groups > 1 ? 1 : 0); }
  Shape sizes() const {
    return collect<int64_t>(slides, [](const Slide& slide) { return slide.size; });
  }

  Slides slides;
  int64_t groups;
  Shape leading;
  int64_t channels = 0;  ///< of x
  Tensor weights;

 private:
  static int64_t size_at(int64_t all, size_t /*axis*/) { return all; }
  static int64_t size_at(const Shape& each, size_t axis) { return each[axis]; }
};

Tensor define_conv(Operands operands, const Node& call) {
  const ProductAxes axes(operands, call);
  const Shape& weight = operands[1].shape();
  if (axes.channels != weight[1] * axes.groups)
    refuse("the weights are for {} channels, and not {}", weight[1] * axes.groups, axes.channels);
  const Tensor windows = all_windows(operands[0], axes.slides);
  Shape positions;
  Integers summed{axes.first_channel_axis() + 1};
  for (size_t i = 0; i < axes.slides.size(); ++i) {
    positions.push_back(windows.shape()[axes.leading.size() + 1 + 2 * i]);
    summed.push_back(summed.back() + 2);
  }
  const Tensor sums = dot(reshape(windows, axes.of(axes.leading, 1, weight[1], positions, axes.sizes())), axes.weights,
                          std::move(summed));
  Shape shape = with_axis(axes.leading, axes.leading.size(), weight[0]);
  shape.insert(shape.end(), positions.begin(), positions.end());
  return reshape(sums, shape);
}

Tensor define_conv_transpose(Operands operands, const Node& call) {
  const ProductAxes axes(operands, call);
  const Shape& weight = operands[1].shape();
  if (axes.channels != weight[0]) refuse("the weights are for {} channels, and not {}", weight[0], axes.channels);
  const Shape positions(operands[0].shape().end() - std::ssize(axes.slides), operands[0].shape().end());
  need(row_axes(positions) == 0, "a window cannot slide over the rows, since their count varies");
  const Tensor x = reshape(operands[0], axes.of(axes.leading, weight[0] / axes.groups, 1, positions, 1));
  Shape shape = with_axis(axes.leading, axes.leading.size(), weight[1] * axes.groups);
  for (size_t i = 0; i < positions.size(); ++i) shape.insert(shape.end(), {positions[i], axes.slides[i].size});
  Tensor y = reshape(dot(x, axes.weights, {axes.first_channel_axis()}), shape);

  const auto first = static_cast<int>(axes.leading.size() + 1);
  for (int axis = first; const Slide& slide : axes.slides) {
    need(y.shape()[axis] <= kMaxInteger, "an axis may have 2^24 positions");
    const int64_t length = (y.shape()[axis] - 1) * slide.stride + slide.span();
    y = detail::overlap_add(y, axis++, length, slide.stride, slide.dilation);
  }
  for (int axis = first; const Slide& slide : axes.slides) y = pad(y, axis++, -slide.before, -slide.after);
  return y;
}

/// The largest along an axis, which stays. Of equals, the first gets all the gradient, as in PyTorch and JAX.
Tensor first_largest(const Tensor& x, int axis) {
  // So many slices still fuse into one pass.
  constexpr int64_t kFewTaps = 4;
  const int64_t taps = x.shape()[axis];
  if (taps <= kFewTaps) {
    Tensor largest = slice(x, axis, 0, 1);
    for (int64_t tap = 1; tap < taps; ++tap) largest = maximum(slice(x, axis, tap, tap + 1), largest);
    return largest;
  }
  Shape along(x.shape().size(), 1);
  along[axis] = taps;
  const Tensor places = reshape(arange(nodes_of(x), taps), along);
  const Tensor largest = max(stop_gradient(x), axis, true);
  const Tensor first = min(where(x < largest, taps, places), axis, true);
  // A NaN is as large as any, and is kept by the second term alone.
  return sum(where(equal(places, first), x, 0), axis, true) + where(equal(largest, largest), 0, largest);
}

/// An axis at a time, from the last, so that a window costs the sum of its sides and not their product. `combine` takes
/// a tensor and the axis of its taps.
Tensor pooled_along_axes(Tensor x, const Slides& slides, double padding, const auto& combine) {
  need(x.shape().size() >= slides.size(), "the window has more axes than the tensor");
  auto axis = static_cast<int>(x.shape().size());
  for (auto slide = slides.rbegin(); slide != slides.rend(); ++slide) {
    x = pad(x, --axis, slide->before, slide->after, padding);
    x = combine(detail::windows(x, axis, slide->size, slide->stride, slide->dilation), axis + 1);
    x = reshape(x, without_axes(x.shape(), {axis + 1}));
  }
  return x;
}

Tensor define_max_pool(Operands operands, const Node& call) {
  return pooled_along_axes(operands[0], slides_of(call), -INFINITY, first_largest);
}

Tensor define_avg_pool(Operands operands, const Node& call) {
  const Slides slides = slides_of(call);
  double count = 1;
  for (const Slide& slide : slides) count *= static_cast<double>(slide.size);
  const auto add_up = [](const Tensor& windows, int taps) { return sum(windows, taps, true); };
  return pooled_along_axes(operands[0], slides, 0, add_up) * (1 / count);
}

Integers attributes_of(const Shape& sizes, const Window& window, const Shape& usual_strides) {
  const auto along = [&](const Shape& given, size_t axis, int64_t usual) {
    if (given.size() > 1 && given.size() != sizes.size())
      refuse("a stride, padding or dilation needs one number, or one for each of {} axes", sizes.size());
    return given.empty() ? usual : given[given.size() == 1 ? 0 : axis];
  };
  Integers all{window.groups};
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    const int64_t before = along(window.padding, axis, 0);
    all.insert(all.end(), {sizes[axis], along(window.stride, axis, along(usual_strides, axis, 1)),
                           along(window.dilation, axis, 1), before, along(window.padding_after, axis, before)});
  }
  return all;
}

Tensor convolved(const Composite& how, const Tensor& x, const Tensor& weight, const Window& window) {
  return explained(how.name, {x, weight}, [&] {
    const Shape& shape = weight.shape();
    need(shape.size() == 3 || shape.size() == 4, "the weights need two axes of channels, and one or two of the window");
    return call(how, {cast(x, Type::real), cast(weight, Type::real)},
                attributes_of({shape.begin() + 2, shape.end()}, window, {}));
  });
}

Tensor pooled(const Composite& how, const Tensor& x, const Shape& size, const Window& window) {
  return explained(how.name, {x}, [&] {
    need(window.groups == 1, "pooling has no groups");
    return call(how, {cast(x, Type::real)}, attributes_of(size, window, size));
  });
}

}  // namespace

constinit const Composite composites::kConv{"conv", 2, define_conv};
constinit const Composite composites::kConvTranspose{"conv_transpose", 2, define_conv_transpose};
constinit const Composite composites::kMaxPool{"max_pool", 1, define_max_pool};
constinit const Composite composites::kAvgPool{"avg_pool", 1, define_avg_pool};

std::vector<Slide> slides_of(const Node& call) {
  const Integers& all = call.integers;
  need(all.size() > 1 && all.size() % kNumbersOfSlide == 1, "it needs a window of one or more axes");
  need(std::ranges::all_of(all, [](int64_t each) { return each >= -kMaxInteger && each <= kMaxInteger; }),
       "a window's numbers reach 2^24 at most");
  Slides slides;
  for (auto next = all.begin() + 1; next != all.end(); next += kNumbersOfSlide) {
    slides.push_back({next[0], next[1], next[2], next[3], next[4]});
    need(std::min({all[0], next[0], next[1], next[2]}) > 0, "sizes, strides, dilations and groups must be at least 1");
  }
  return slides;
}

Tensor conv(const Tensor& x, const Tensor& weight, const Window& window) {
  return convolved(composites::kConv, x, weight, window);
}

Tensor conv_transpose(const Tensor& x, const Tensor& weight, const Window& window) {
  return convolved(composites::kConvTranspose, x, weight, window);
}

Tensor max_pool(const Tensor& x, const Shape& size, const Window& window) {
  return pooled(composites::kMaxPool, x, size, window);
}

Tensor avg_pool(const Tensor& x, const Shape& size, const Window& window) {
  return pooled(composites::kAvgPool, x, size, window);
}

}  // namespace manyfit::graph
