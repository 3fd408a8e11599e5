#pragma once

#include <span>
#include <vector>

#include "ensemble/training/data/training_data.hpp"

namespace manyfit {

/// A member can blow up without overflowing. It has, if the weights that it keeps do this many times worse on its
/// training rows than both its initial weights and an output of zero.
constexpr double kBlowUp = 100;

struct Suspect {
  Member member;
  const Split* rows;
  std::span<const float> weights;
  double trivial_loss;
};

/// Whether each has blown up. A high loss over an epoch only raises the suspicion: it may be a spike that has passed.
std::vector<bool> have_blown_up(const TrainingData& data, const Network& network, const Backend& backend,
                                std::span<const Suspect> suspects);

}  // namespace manyfit
