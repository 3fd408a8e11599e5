#pragma once

#include <map>
#include <string>

#include <manyfit/options.hpp>

#include "ensemble/model/model.hpp"

namespace manyfit {

/// Makes the network that a member's settings ask for, with the model's inputs, outputs and loss. Most members share
/// theirs, and one takes a while to make, so each is kept.
class MemberNetworks {
 public:
  MemberNetworks(Model& model, const Options& of_run) : model_(model), of_run_(of_run) {}

  /// The model learns the layers of a network that is no perceptron.
  const Network& of(const MemberSettings& settings);

 private:
  Network named(const MemberSettings& settings);

  Model& model_;
  const Options& of_run_;
  std::map<Blueprint, Network> perceptrons_;
  std::map<std::string, Network> named_;
};

}  // namespace manyfit
