#pragma once

#include <cstddef>
#include <string>

#include <manyfit/graph.hpp>

#include "lib/graph/limits.hpp"

namespace manyfit::graph {

using Integers = std::vector<int64_t>;

/// The values of a tensor with so many rows.
int64_t count_of(const Shape& shape, int64_t rows = 1);
/// How many of its axes are the rows.
int row_axes(const Shape& shape);
inline bool has_rows_first(const Shape& shape) { return row_axes(shape) == 1 && shape.front() == kRows; }

/// "[rows, 3]".
std::string to_text(const Shape& shape);

// These refuse with a clause, which `explained` makes a sentence of.

void check_limits(const Shape& shape);
/// NumPy's rule. The rows match only themselves and 1.
Shape broadcast_shapes(const Shape& a, const Shape& b);
/// Counted from the start.
size_t axis_in(const Shape& shape, int64_t axis);
/// The same for several, rising.
Integers axes_in(const Shape& shape, const Axes& axes);

/// With axes of 1 before the first.
Shape padded_to(size_t rank, Shape shape);
Shape with_axis(Shape shape, size_t axis, int64_t size = 1);
Shape without_axes(const Shape& shape, const Integers& axes);
/// Without its axes of 1.
Shape without_units(Shape shape);
/// The order of axes that undoes a transposition.
std::vector<int> inverse_of(const Integers& order);
/// The axes along which a tensor of `own` shape is repeated to fill `whole`.
Integers repeated_axes(const Shape& own, const Shape& whole);

}  // namespace manyfit::graph
