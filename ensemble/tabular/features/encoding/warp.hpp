#pragma once

#include <cstddef>
#include <vector>

namespace manyfit {

/// Spreads out the values of a column that crowd together, as a skewed amount's do, by adding to each a multiple of its
/// rank. A network then tells them apart as easily as a tree does. It keeps their order, beyond training's range too.
struct Warp {
  static constexpr size_t kMostKnots = 33;

  std::vector<double> knots{};  ///< rising; without any, nothing is added
  std::vector<double> lifts{};  ///< what is added at each knot, rising; between them it is linear

  /// None for values that are spread about evenly, or like a bell.
  static Warp fit(std::vector<double> values);

  bool empty() const { return knots.empty(); }
  double apply(double value) const;
  double invert(double warped) const;
  bool is_sound() const;
  bool operator==(const Warp&) const = default;
};

}  // namespace manyfit
