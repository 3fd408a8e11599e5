#include "ensemble/export/portable/prediction/members.hpp"

#include <algorithm>

#include "ensemble/prediction/head.hpp"
#include "lib/core/vectors.hpp"
#include "lib/graph/rewrite.hpp"
#include "lib/program/lowering/simplify.hpp"

namespace manyfit::portable {
namespace {

/// For each group that predicts, its members among these. An ordinary model is one group.
std::vector<std::vector<const MemberState*>> members_by_group(const Model& model, const std::vector<size_t>& members) {
  const std::vector<size_t> groups = model.groups.empty() ? indices(1) : model.predicting_groups();
  std::vector<std::vector<const MemberState*>> each(groups.size());
  for (const size_t member : members)
    each[std::ranges::lower_bound(groups, model.members[member].group) - groups.begin()].push_back(
        &model.members[member]);
  return each;
}

/// The members of one network, in the graph of a row's inputs.
class Stack {
 public:
  Stack(const Model& model, const std::vector<size_t>& members, Tensor inputs, MemberVariables& variables)
      : network_(model.networks[model.members[members[0]].network]),
        members_(std::make_shared<Members>(members_by_group(model, members))),
        filler_(std::make_shared<MemberState>(MemberState{.weights = model.members[members[0]].weights})),
        inputs_(std::move(inputs)),
        variables_(variables) {}

  Tensor outputs() const {
    std::map<const graph::Variable*, Network::Place> places;
    for (const Network::Place& place : network_.places()) places.emplace(place.variable, place);
    const Tensor own = *in_mode(network_.computation(), {}, std::make_shared<graph::Nodes>()).output;
    return rewrite(graph::Operands(&own, 1), [&](const Tensor& old, graph::Operands operands) {
      const graph::Variable* given = node_of(old).variable.get();
      if (given == nullptr) return remake(nodes_of(inputs_), old, operands);
      const Network::Place place = places.at(given);
      return place.holder == Network::Holder::x ? inputs_ : variable(*given, [place](const MemberState& member) {
        const auto values = std::span(member.weights).subspan(place.offset, place.size);
        return std::vector<double>(values.begin(), values.end());
      });
    })[0];
  }

  Tensor shares() const {
    return variable({graph::Role::state, "share", {1, 1}, Type::float64},
                    [](const MemberState& member) { return std::vector{member.share}; });
  }

 private:
  using Members = std::vector<std::vector<const MemberState*>>;

  Tensor variable(const graph::Variable& like, std::function<std::vector<double>(const MemberState&)> values_of) const {
    const auto own = std::make_shared<graph::Variable>(like);
    const auto of_owner = [members = members_, filler = filler_, of = std::move(values_of)](Owner owner) {
      const std::vector<const MemberState*>& of_group = (*members)[owner.group];
      return of(owner.member < of_group.size() ? *of_group[owner.member] : *filler);
    };
    variables_[own.get()] = {own, most_members_, of_owner};
    return apply(nodes_of(inputs_), {.op = graph::Op::variable, .variable = own}, {});
  }

  const Network& network_;
  std::shared_ptr<const Members> members_;
  std::shared_ptr<const MemberState> filler_;  ///< without a share, for groups that have fewer members than others
  size_t most_members_ = std::ranges::max(collect<size_t>(*members_, std::ranges::size));
  Tensor inputs_;
  MemberVariables& variables_;
};

/// Before it is mixed.
using Forecast = MixedForecast;

Forecast forecast_classes(const Head& head, Tensor logits, const Figures& figures, bool with_entropy) {
  if (figures.has_groups() || figures.model().temperature != 1)
    logits = logits / figures.short_list(logits, 1, [](const Model& own, size_t /*only*/) { return own.temperature; });
  if (figures.has_groups() || !figures.model().logit_shifts.empty()) {
    logits = logits + figures.list(logits, width_of(logits), [](const Model& own, size_t i) {
      return own.logit_shifts.empty() ? 0 : own.logit_shifts[i];
    });
  }
  if (head.objective.link() == Link::logistic) {
    // An output is the second class's logit, and the first's is zero.
    logits = pick(logits, head.means, [](size_t i) { return i / 2; });
    logits = logits * constants(logits, head.means, [](size_t i) { return i % 2; });
  }
  Forecast forecast{flattened(softmax(in_runs(logits, head.classes)))};
  if (with_entropy) forecast.scatter = entropy_of(forecast.means, head.classes);
  return forecast;
}

Forecast forecast_values(const Head& head, const Tensor& outputs, const std::optional<Tensor>& offset) {
  const size_t levels = head.levels;
  const auto by_target = [&](size_t i) { return i % levels * head.targets + i / levels; };
  std::optional<Tensor> rising;
  if (levels > 0) rising = flattened(sorted(in_runs(pick(outputs, width_of(outputs), by_target), levels)));
  const auto [means, scatter] = head.mean_and_scatter<Tensor>([&](size_t i) {
    if (rising) return pick(*rising, head.targets, [&](size_t target) { return target * levels + i; });
    return offset ? outputs + *offset : columns(outputs, i * head.targets, head.targets);
  });
  return {.means = means, .scatter = head.has_scatter ? std::optional(scatter) : std::nullopt, .quantiles = rising};
}

/// A stack's part of the mixture, in the order of MixedForecast's fields.
Tensor weighted_sums(const Forecast& forecast, const Tensor& shares, bool with_squares) {
  const Tensor means = cast(forecast.means, Type::float64);
  std::vector<Tensor> parts{means * shares};
  for (const std::optional<Tensor>& part : {forecast.scatter, forecast.quantiles}) {
    if (part) parts.push_back(cast(*part, Type::float64) * shares);
  }
  if (with_squares) parts.push_back(parts.front() * means);
  return sum_over_members(join(parts));
}

}  // namespace

Tensor entropy_of(const Tensor& probabilities, size_t classes) {
  constexpr double kLeast = 1e-37;  // so that an impossible class adds 0, and not NaN
  return -sum(in_runs(probabilities * log(maximum(probabilities, kLeast)), classes), 2);
}

MixedForecast mix_members(const Figures& figures, const EncodedRow& row, bool with_entropy) {
  const Model& model = figures.model();
  const Head head(model.features);
  const bool regression = head.classes == 0;
  std::optional<Tensor> sums;
  for (const std::vector<size_t>& members : model.stacks()) {
    const Stack stack(model, members, row.inputs, figures.variables());
    const Tensor outputs = stack.outputs();
    const Forecast forecast = regression ? forecast_values(head, outputs, row.offset)
                                         : forecast_classes(head, outputs, figures, with_entropy);
    const Tensor own = weighted_sums(forecast, stack.shares(), regression);
    sums = sums ? *sums + own : own;
  }

  MixedForecast mixed{columns(*sums, 0, head.means)};
  if (regression ? head.has_scatter : with_entropy) mixed.scatter = columns(*sums, head.scatter_at(0), head.targets);
  if (head.levels > 0) mixed.quantiles = columns(*sums, head.quantiles_at(0), head.targets * head.levels);
  if (regression) mixed.mean_squares = columns(*sums, head.width, head.targets);
  return mixed;
}

}  // namespace manyfit::portable
