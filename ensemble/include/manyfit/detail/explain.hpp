// What the terminal and the report show of a partial dependence, where they have no room for all of it.
#pragma once

#include <cstddef>
#include <vector>

#include <manyfit/explain.hpp>

namespace manyfit::detail {

/// The positions of up to `most` outputs, those that move most first.
std::vector<size_t> liveliest(const PartialDependence& curve, size_t most);

/// The positions of up to `most` values, and then of any missing one: numbers from end to end, or the categories with
/// the highest and the lowest means, falling.
std::vector<size_t> outline(const PartialDependence& curve, size_t most);

}  // namespace manyfit::detail
