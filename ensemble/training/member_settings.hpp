// From options to what an engine takes, and back. The options must be checked and complete.
#pragma once

#include <manyfit/options.hpp>

#include "ensemble/features/features.hpp"
#include "ensemble/training/splits.hpp"
#include "lib/engine/network.hpp"

namespace manyfit {

Network network_of(const Options& options, int id, const Features& features);
/// It borrows the split.
Member member_of(const Options& options, int id, const Split& split);

/// Makes a network that was trained with a scaling of its own take and give values in the model's.
void absorb_scaling(std::span<const Rescale> rescale, const Network& network, const Features& features,
                    std::span<float> weights);

}  // namespace manyfit
