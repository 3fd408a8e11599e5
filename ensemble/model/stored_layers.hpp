// Format versions 1 and 2 describe a network as a list of layers, and the .npz export still does where it can.
#pragma once

#include <optional>

#include "lib/io/json_fields.hpp"
#include "lib/program/network.hpp"

namespace manyfit {

/// Refuses layers that do not fit together. The result has no dropout and no loss.
Network network_from_layers(const Json& json);
/// None unless `network_from_layers` would make the same network of it, for prediction.
std::optional<Json> layers_of(const Network& network);

}  // namespace manyfit
