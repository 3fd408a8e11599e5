#pragma once

#include <optional>

#include "ensemble/model/model.hpp"

namespace manyfit {

/// The same model with its columns' warps as a residual block of two dense layers before each member. A program that
/// knows only shifts and scales then predicts right. None if there are no warps, or a network is no list of layers.
std::optional<Model> with_warps_as_layers(const Model& model);

}  // namespace manyfit
