// The numbers that grow with a model's targets, classes or members, as the flat tensors in which its file keeps them.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "ensemble/model/model.hpp"

namespace manyfit {

/// By the tensors' names. A list that would be empty is left out, and a value that is absent is NaN or -1.
struct ModelTensors {
  std::map<std::string, std::vector<double>> reals;
  std::map<std::string, std::vector<int64_t>> integers;

  /// Refuses a list that does not have `count` values from 0 to `most`.
  std::vector<size_t> lengths(const std::string& name, size_t count, size_t most) const;
};

/// How many rows or values each member has in a tensor that they all share.
namespace tensor {
constexpr const char* kCurvePoints = "members.curve_points";
constexpr const char* kHeldOutValues = "members.held_out_values";
}  // namespace tensor

ModelTensors tensors_of(const Model& model);
/// A file of format version 1 kept them in its metadata.
ModelTensors tensors_of_version_1(const nlohmann::json& metadata);
/// Completes a model that has its metadata. Refuses whatever does not fit that.
void add_tensors(const ModelTensors& tensors, Model& model);
/// Only the noise, the shifts of the logits, the thresholds and the conformal scores.
void add_calibration(const ModelTensors& tensors, Model& model);

}  // namespace manyfit
