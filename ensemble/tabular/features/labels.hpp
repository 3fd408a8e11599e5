// Categories and classes: their order, and finding them again in new data.
#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lib/io/table/dictionary.hpp"

namespace manyfit {

/// By value if all are numbers, and otherwise by code point.
void sort_labels(std::vector<std::string>& labels);

/// Finds a label by its exact spelling; failing that by its value (1.0 for 1, or a date for its midnight), or in
/// another letter case (TRUE for True), as long as that points to only one.
class LabelIndex {
 public:
  explicit LabelIndex(std::span<const std::string> labels);

  std::optional<size_t> find(std::string_view label) const;

 private:
  Dictionary exact_;
  std::map<double, std::optional<size_t>> by_value_;
  std::map<double, std::optional<size_t>> by_moment_;
  std::map<std::string, std::optional<size_t>> folded_;
};

}  // namespace manyfit
