// Running totals and sorting. Each is a logarithmic number of rounds over whole tensors, which fill the vector lanes
// where a loop along the axis would not, and which every engine and export can already run.
#include <bit>
#include <cmath>
#include <numeric>

#include "lib/graph/axes.hpp"
#include "lib/graph/primitives/primitive.hpp"

namespace manyfit::graph {
namespace {

int64_t length_along(const Tensor& x, int axis) {
  const int64_t length = x.shape()[axis_in(x.shape(), axis)];
  primitives::need(length != kRows, "it cannot run along the rows, since their count varies");
  return length;
}

/// Hillis and Steele 1986. Nothing is divided, so a zero among the factors has its right gradient.
Tensor scanned(Tensor x, int axis, Tensor (*combine)(const Tensor&, const Tensor&)) {
  const int64_t length = length_along(x, axis);
  x = cast(x, std::max(x.type(), Type::integer));
  for (int64_t shift = 1; shift < length; shift *= 2) {
    const Tensor later = combine(slice(x, axis, 0, length - shift), slice(x, axis, shift, length));
    x = concatenate({slice(x, axis, 0, shift), later}, axis);
  }
  return x;
}

Shape with_last(Shape shape, const Shape& last) {
  shape.pop_back();
  shape.insert(shape.end(), last.begin(), last.end());
  return shape;
}

/// Numbers, and where each came from, which settles a tie.
struct Entries {
  Tensor keys;
  Tensor places;
};

/// One round of a bitonic sort (Batcher 1968): it orders entries that are `apart`, up and down in turn by `run`.
Entries exchanged(const Entries& entries, int64_t run, int64_t apart) {
  const Shape shape = entries.keys.shape();
  const int64_t blocks = shape.back() / (2 * apart);
  const auto side = [&](const Tensor& x, int64_t which) {
    return slice(reshape(x, with_last(shape, {blocks, 2, apart})), -2, which, which + 1);
  };
  Constant rises{std::vector<double>(blocks)};
  for (int64_t block = 0; block < blocks; ++block) rises.numbers[block] = (2 * apart * block & run) == 0 ? 1 : 0;

  const auto& [keys, places] = entries;
  const Tensor falls =
      where(equal(side(keys, 0), side(keys, 1)), side(places, 1) < side(places, 0), side(keys, 1) < side(keys, 0));
  const Tensor swaps = equal(falls, constant(nodes_of(keys), std::move(rises), {blocks, 1, 1}, Type::boolean));
  const auto swapped = [&](const Tensor& x) {
    return reshape(concatenate({where(swaps, side(x, 1), side(x, 0)), where(swaps, side(x, 0), side(x, 1))}, -2),
                   shape);
  };
  return {swapped(keys), swapped(places)};
}

Tensor order_along_last(const Tensor& x) {
  const int64_t length = length_along(x, -1);
  const auto padded = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(length)));
  Tensor keys = x;
  if (padded > length) {
    const Tensor filler = placed(nodes_of(x), double{NAN});
    keys = concatenate({x, broadcast_to(filler, with_last(x.shape(), {padded - length}))}, -1);
  }
  // NaN counts as infinity, from a later place than any number's.
  const Tensor is_number = equal(keys, keys);
  Entries entries{where(is_number, keys, double{INFINITY}), arange(nodes_of(x), padded) + where(is_number, 0, padded)};
  for (int64_t run = 2; run <= padded; run *= 2) {
    for (int64_t apart = run / 2; apart > 0; apart /= 2) entries = exchanged(entries, run, apart);
  }
  const Tensor places = slice(entries.places, -1, 0, length);
  return where(places < padded, places, places - padded);
}

}  // namespace

Tensor cumsum(const Tensor& x, int axis) {
  return explained("cumsum", {x}, [&] { return scanned(x, axis, operator+); });
}

Tensor cumprod(const Tensor& x, int axis) {
  return explained("cumprod", {x}, [&] { return scanned(x, axis, operator*); });
}

Tensor argsort(const Tensor& x, int axis) {
  return explained("argsort", {x}, [&] {
    std::vector<int> order(x.shape().size());
    std::iota(order.begin(), order.end(), 0);
    const size_t own = axis_in(x.shape(), axis);
    std::swap(order[own], order.back());
    return transpose(order_along_last(transpose(stop_gradient(cast(x, Type::real)), order)), order);
  });
}

}  // namespace manyfit::graph
