// What options hold beside their text: the networks and the loss that are graphs of the user's own.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "ensemble/own/own_loss.hpp"
#include "ensemble/own/own_network.hpp"

namespace manyfit::detail {

struct OwnCode {
  std::map<std::string, std::shared_ptr<const OwnNetwork>, std::less<>> networks{};  ///< by the value of `network`
  std::string loss_name{};
  /// Only a table shows how many outputs and targets the loss gets.
  std::function<Network(int outputs, int targets, bool has_labels)> trace_loss{};
};

}  // namespace manyfit::detail
