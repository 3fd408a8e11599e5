// A model's groups in its file. Each has the tensors of an ordinary model's calibration, and some for its columns and
// scores. Those of one name lie end to end in "groups.NAME", and "groups.NAME.lengths" says how long each group's is.
#pragma once

#include "ensemble/model/tensors.hpp"

namespace manyfit {

void put_groups(const Model& whole, ModelTensors& tensors);
/// Once the model has its members. Refuses whatever does not fit them or the features.
void add_groups(const ModelTensors& tensors, Model& whole);

}  // namespace manyfit
