// The option `network`. A value is a text of layers, the file of a Stack, or the <name> of one that was supplied.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <manyfit/detail/layers.hpp>
#include <manyfit/graph.hpp>
#include <manyfit/options.hpp>

#include "ensemble/options/settings.hpp"

namespace manyfit {

class OwnNetwork;

struct BuiltNetwork {
  graph::Graph graph;  ///< from the real input "x", [rows, a row's values], to [rows, outputs], without a loss
  detail::LayerRecords layers;
};

/// The same for all spellings of one network. Refuses a mistake.
std::string canonical_network(std::string_view network);
bool names_stack_file(std::string_view network);
/// Null for a text, and for the "" of a perceptron. Refuses a name that the options have no network for.
const OwnNetwork* own_network(const Options& options, std::string_view network);
NetworkNeeds needs_of(const Options& options, std::string_view network);
/// Of a text. Refuses a network that does not fit such rows.
BuiltNetwork build_network(std::string_view network, const graph::Shape& row_shape, int outputs);

/// The values that the options give `network`, in a sweep's `vary` or by themselves. None for perceptrons.
std::vector<std::string> named_networks(const Options& options);

/// Whether this setting is a choice about a perceptron's layers, which a network's text makes for itself.
bool shapes_perceptron(std::string_view name);
/// Refuses such settings beside a network, and `input_shape` without one.
void refuse_misplaced_settings(const Options& options, bool has_network);

}  // namespace manyfit
