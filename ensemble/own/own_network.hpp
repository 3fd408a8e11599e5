// The network of a Stack, for the members of an ensemble.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <manyfit/detail/layers.hpp>

#include "ensemble/own/initial_values.hpp"
#include "ensemble/own/network_traits.hpp"
#include "lib/program/network.hpp"

namespace manyfit {

class OwnNetwork {
 public:
  /// The two graphs have the same variables, and may be one. `dropout` is the rate that the stack's members had.
  /// Refuses a network that no ensemble can train.
  OwnNetwork(std::string name, const Network& training, const Network& evaluation, double dropout,
             InitialValues initial);
  /// It has no graph, and serves only to prepare a table as it was prepared before.
  explicit OwnNetwork(NetworkTraits traits) : traits_(std::move(traits)) {}

  const NetworkTraits& traits() const { return traits_; }
  const graph::Computation& in_training() const { return training_; }
  double dropout() const { return dropout_; }
  const InitialValues& initial() const { return initial_; }
  /// Whether its one output is the log odds of the second of two classes.
  bool gives_log_odds(const Objective& objective, int outputs) const;

  /// From the real input "x", [rows, a row's values], to [rows, outputs], in both modes and without a loss. Refuses
  /// rows and outputs that are not the network's.
  graph::Graph build(const graph::Shape& row_shape, const Objective& objective, int outputs) const;
  /// A graph has no layers, so these are the groups of parameters whose names differ only after the last dot.
  detail::LayerRecords layers() const;

 private:
  void check_fit(const graph::Shape& row_shape, const Objective& objective, int outputs) const;

  std::string name_;
  graph::Computation training_;
  graph::Computation evaluation_;
  NetworkTraits traits_;
  double dropout_ = 0;
  InitialValues initial_;
};

}  // namespace manyfit
