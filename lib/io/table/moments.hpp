#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "lib/io/table/cells.hpp"

namespace manyfit {

/// Of the values that are present.
struct Moments {
  size_t count = 0;
  double mean = 0;
  double squares = 0;  ///< The sum of squared distances from the mean.
  double min = std::numeric_limits<double>::infinity();
  double max = -std::numeric_limits<double>::infinity();

  /// Joins another sample, which must not be empty.
  void merge(const Moments& part);
  /// The population's standard deviation.
  double deviation() const { return count == 0 ? 0 : std::sqrt(squares / static_cast<double>(count)); }
};

/// For each row, whether it takes part. Empty means that all do.
using RowMask = std::vector<uint8_t>;

/// The moments of each column, in parallel. The result depends neither on the threads nor on how cells are chunked.
std::vector<Moments> moments_of(std::span<const Cells* const> columns, const RowMask& mask = {});

}  // namespace manyfit
