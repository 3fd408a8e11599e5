// From a member's settings to what an engine takes, and from the engine's weights back.
#pragma once

#include <span>

#include "ensemble/options/settings.hpp"
#include "ensemble/training/data/training_data.hpp"

namespace manyfit {

/// It borrows the split.
Member engine_member(const MemberSettings& settings, int id, const Split& split);

/// Makes a network that was trained with a scaling of its own take and give values in that of `data`.
void absorb_scaling(std::span<const Rescale> rescale, const Network& network, const TrainingData& data,
                    std::span<float> weights);

}  // namespace manyfit
