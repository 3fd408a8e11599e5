// A member trains on a scaling of its own, and must then work in the one that all share. A perceptron's first and last
// layers absorb the difference. Other networks cannot, if only because a convolution pads with zeros, so they get a
// step for it at each end, which is state and is not trained.
#pragma once

#include <span>

#include "ensemble/training/data/training_data.hpp"

namespace manyfit {

struct InputScaling {
  graph::Shape row_shape;
  Channels channels;  ///< none for inputs that stay as they are
  bool clips;
};

/// The network, whose one input is flat, between those two steps. They start as the identity.
graph::Computation with_outer_scaling(graph::Graph network, const InputScaling& inputs);
/// Whether it can do without them.
bool begins_and_ends_with_dense(const Network& network);

/// Makes a network that was trained with a scaling of its own take and give values in that of `data`.
void absorb_scaling(std::span<const Rescale> rescale, const Network& network, const TrainingData& data,
                    std::span<float> weights);

/// Where a member's vector has the numbers that are added last to its outputs.
size_t offset_of_output_bias(const Network& network);

}  // namespace manyfit
