// What is shuffled or set as one: a column with all the inputs that are made from it, or several columns.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ensemble/tabular/features/features.hpp"

namespace manyfit::explanation {

struct Factor {
  std::string name;
  std::optional<size_t> column{};  ///< if it is only one
  std::vector<size_t> inputs{};
};

/// The features that are `named`, or without names all.
std::vector<Factor> columns_as_factors(const Features& features, const std::vector<std::string>& named);
/// Neighbours joined into so many.
std::vector<Factor> in_blocks(const std::vector<Factor>& columns, size_t count);
/// An image's or a series' channels, and then about 16 patches or stretches across all of those.
std::vector<Factor> regions_as_factors(const Features& features);

}  // namespace manyfit::explanation
