// The layers of a model's networks, for people to read.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace manyfit {
class Ensemble;
}

namespace manyfit::detail {

struct LayerRecord {
  std::string text;            ///< "conv(16,3)". The first is "input", and the last "output".
  std::vector<int64_t> shape;  ///< of its output, for one row
  int64_t parameters = 0;
  int depth = 0;  ///< how many residuals it is in
};
using LayerRecords = std::vector<LayerRecord>;

/// By the value of `network`, for those whose members predict. Empty for perceptrons.
const std::map<std::string, LayerRecords>& layers_of(const Ensemble& model);

}  // namespace manyfit::detail
