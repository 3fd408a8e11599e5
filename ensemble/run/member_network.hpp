#pragma once

#include <map>
#include <string>

#include "ensemble/model/model.hpp"

namespace manyfit {

/// Makes the network that a member's settings ask for, with the model's inputs, outputs and loss. Most members share
/// theirs, and one takes a while to make, so each is kept.
class MemberNetworks {
 public:
  explicit MemberNetworks(Model& model) : model_(model) {}

  /// The model learns the layers of a network that is given as text.
  const Network& of(const MemberSettings& settings);

 private:
  Network from_text(const MemberSettings& settings);

  Model& model_;
  std::map<Blueprint, Network> perceptrons_;
  std::map<std::string, Network> from_text_;
};

}  // namespace manyfit
