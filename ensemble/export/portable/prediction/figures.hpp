#pragma once

#include <functional>
#include <vector>

#include "ensemble/export/portable/prediction/prediction_graph.hpp"

namespace manyfit::portable {

/// The numbers that a model has fitted beside its weights: scaling, noise, thresholds. They are constants of the graph
/// or, where each group has its own, variables.
class Figures {
 public:
  /// It gets an ordinary model, or a group's own.
  using Of = std::function<double(const Model&, size_t i)>;

  Figures(const Model& model, MemberVariables& variables) : model_(model), variables_(variables) {}

  const Model& model() const { return model_; }
  bool has_groups() const { return !model_.groups.empty(); }
  MemberVariables& variables() const { return variables_; }

  /// A list of `count`, to compute with `beside`.
  Tensor list(const Tensor& beside, size_t count, const Of& of) const;
  /// The same, but a single number if all are equal.
  Tensor short_list(const Tensor& beside, size_t count, const Of& of) const;

 private:
  const Model& model_;
  MemberVariables& variables_;
};

}  // namespace manyfit::portable
