// A loss that the user wrote, as a function of a batch's outputs and targets. It sees both in the targets' own units.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "lib/graph/node.hpp"
#include "lib/program/network.hpp"

namespace manyfit {

class OwnLoss {
 public:
  /// What the loop has in place of the function's arguments.
  struct Encoding {
    Objective objective;  ///< which gives the link and the columns of y
    int outputs;
    std::vector<float> scales{}, shifts{};  ///< of a regression's targets: a value is its code * scale + shift
    bool takes_log_odds = false;            ///< the function gets one output for two classes
  };

  /// `traced` is as detail::TraceLoss describes it. Refuses weights for a loss that cannot take them.
  OwnLoss(const Network& traced, Encoding encoding);

  /// Whether it is no mean of the rows' own losses, and so needs a batch whole.
  bool mixes_rows() const { return mixes_rows_; }
  /// Whether each target of a row has a loss of its own, and so can have a weight of its own.
  bool is_by_target() const { return is_by_target_; }
  /// From the inputs "outputs" and "y".
  const graph::Computation& computation() const { return loss_; }

  /// The same loss, whose gradient in training is `factor` times as large.
  OwnLoss with_gain(double factor) const;

  /// Gives a network this loss, with a new input for y.
  void add_to(graph::Computation& network) const;
  /// Of these rows, as one batch. Weights count only in proportion.
  double of(const std::vector<double>& outputs, const std::vector<double>& y) const;
  /// By the outputs, of the sum of these rows' losses.
  std::vector<double> gradient(const std::vector<double>& outputs, const std::vector<double>& y) const;

 private:
  std::vector<double> evaluated(const graph::Tensor& result, const std::vector<double>& outputs,
                                const std::vector<double>& y) const;

  Encoding encoding_;
  graph::Computation loss_;
  double gain_ = 1;
  bool mixes_rows_ = false;
  bool is_by_target_ = false;
};

}  // namespace manyfit
