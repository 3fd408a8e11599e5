// A plot along one feature. Numbers and dates run from left to right, and categories from top to bottom.
#pragma once

#include <string>
#include <vector>

#include <manyfit/table.hpp>

#include "ensemble/export/pages/plot.hpp"

namespace manyfit::pages {

struct FeaturePlot {
  struct Series {
    Ink ink;
    std::string meaning;            ///< for the legend, if it needs one
    std::vector<double> heights;    ///< for each value
    std::vector<double> spreads{};  ///< to either side, if there are any
  };

  std::string feature;
  ColumnType type;
  std::vector<double> values;       ///< rising numbers or dates; a last NaN is a missing cell
  std::vector<std::string> labels;  ///< of categories, in their place
  std::vector<Series> series{};

  /// How far the series reach, with their spreads.
  std::vector<double> extent() const;
  Html html(const Axis& heights, const Html& title) const;
};

}  // namespace manyfit::pages
