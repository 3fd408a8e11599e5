// The option `network`. Only the first three functions know how its values are written.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <manyfit/detail/layers.hpp>
#include <manyfit/graph.hpp>
#include <manyfit/options.hpp>

#include "ensemble/options/settings.hpp"

namespace manyfit {

struct BuiltNetwork {
  graph::Graph graph;  ///< from the real input "x", [rows, a row's values], to [rows, outputs], without a loss
  detail::LayerRecords layers;
};

/// The same for all spellings of one network. Refuses a mistake.
std::string canonical_network(std::string_view network);
NetworkNeeds needs_of(std::string_view network);
/// Refuses a network that does not fit such rows.
BuiltNetwork build_network(std::string_view network, const graph::Shape& row_shape, int outputs);

/// The values that the options give `network`, in a sweep's `vary` or by themselves. None for perceptrons.
std::vector<std::string> named_networks(const Options& options);

/// Whether this setting is a choice about a perceptron's layers, which a network's text makes for itself.
bool shapes_perceptron(std::string_view name);
/// Refuses such settings beside a network, and `input_shape` without one.
void refuse_misplaced_settings(const Options& options, bool has_network);

}  // namespace manyfit
