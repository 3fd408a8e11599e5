#include "ensemble/export/portable/graph/members.hpp"

#include "ensemble/prediction/head.hpp"
#include "lib/core/fail.hpp"
#include "lib/math/activation.hpp"

namespace manyfit::portable {
namespace {

/// The members of one shape.
class Stack {
 public:
  Stack(const Model& model, const std::vector<size_t>& members)
      : network_(model.networks[model.members[members[0]].network]) {
    for (const size_t member : members) members_.push_back(&model.members[member]);
  }

  Value outputs(Value x, HasOperator has_operator) const {
    std::vector<Value> inputs;
    for (const Layer& layer : network_.layers()) {
      inputs.push_back(x);
      x = map(layer, x);
      if (has_operator(layer.activation)) {
        x = activate(x, layer.activation);
      } else {
        with_activation(layer.activation, [&](auto formula) { x = formula(x).value; });
      }
      if (layer.closes > 0) x = x + inputs[inputs.size() - layer.closes];
    }
    return x;
  }

  Value shares() const {
    const auto share = [members = members_](size_t member, size_t /*only*/) { return members[member]->share; };
    return weights(members_.size(), {1}, share, Type::float64);
  }

 private:
  /// `of` makes each element from the layer's parameters, so that they can be laid out anew.
  Value tensor(const Layer& layer, std::vector<size_t> shape,
               std::function<double(const float* parameters, size_t index)> of) const {
    return weights(members_.size(), std::move(shape),
                   [members = members_, first = layer.weight, of = std::move(of)](size_t member, size_t index) {
                     return of(members[member]->weights.data() + first, index);
                   });
  }

  Value stretch(const Layer& layer, std::vector<size_t> shape, size_t first, double factor = 1) const {
    return tensor(layer, std::move(shape), [=](const float* own, size_t i) { return own[first + i] * factor; });
  }

  Value map(const Layer& layer, const Value& x) const {
    switch (layer.kind) {
      case LayerKind::dense: return dense_layer(layer, x);
      case LayerKind::scale: return scale_layer(layer, x);
      case LayerKind::periodic: return periodic_layer(layer, x);
      case LayerKind::lookup: return lookup_layer(layer, x);
      case LayerKind::norm: break;
    }
    return normalize(x);
  }

  Value dense_layer(const Layer& layer, const Value& x) const {
    const size_t inputs = layer.inputs;
    const size_t outputs = layer.outputs;
    const auto transposed = [=](const float* own, size_t i) { return own[i % outputs * inputs + i / outputs]; };
    return dense(x, tensor(layer, {inputs, outputs}, transposed), stretch(layer, {outputs}, inputs * outputs));
  }

  Value scale_layer(const Layer& layer, const Value& x) const {
    const auto factor = [&layer](const float* own, size_t i) {
      return layers::Scale<float>{own, layer.inputs, layer.gain}.factor(static_cast<int>(i));
    };
    return mul_add(x, tensor(layer, {x->width}, factor), stretch(layer, {x->width}, x->width));
  }

  Value periodic_layer(const Layer& layer, const Value& x) const {
    constexpr size_t kMixtures = layers::kPeriodicOutputs;
    const size_t numbers = layer.embedded;
    const size_t each = layer.width;
    const size_t units = numbers * each;
    const auto mixing = [=](const float* own, size_t i) {
      const size_t line = i / each;
      return own[(2 + line % kMixtures) * units + line / kMixtures * each + i % each];
    };
    return join({x, waves(slice(x, 0, numbers), stretch(layer, {numbers, each, 1}, 0, 2 * kPi),
                          stretch(layer, {numbers, each, 1}, units, 2 * kPi),
                          tensor(layer, {numbers, kMixtures, each}, mixing))});
  }

  Value lookup_layer(const Layer& layer, const Value& x) const {
    if (x->members > 0) refuse("This model has a lookup layer after its first, which training never makes.");
    const size_t passed = layer.inputs - layer.embedded;
    const Value codes = slice(x, passed, layer.embedded);
    const Value entries = fetch(stretch(layer, {size_t(layer.entries), size_t(layer.width)}, 0),
                                select(codes < Value(layer.entries), at_least(codes, Value(0)), Value(0)));
    return passed == 0 ? entries : join({slice(x, 0, passed), entries});
  }

  const Network& network_;
  std::vector<const MemberState*> members_;
};

/// Before it is mixed.
using Forecast = MixedForecast;

Forecast forecast_classes(const Head& head, Value logits, const Model& model, bool with_entropy) {
  if (model.temperature != 1) logits = logits / Value(model.temperature);
  if (!model.logit_shifts.empty()) logits = logits + Value(model.logit_shifts);
  if (head.objective.link() == Link::logistic) {
    // An output is the second class's logit, and the first's is zero.
    logits = pick(logits, head.means, [](size_t i) { return i / 2; });
    std::vector<double> is_second(head.means);
    for (size_t i = 1; i < is_second.size(); i += 2) is_second[i] = 1;
    logits = logits * Value(is_second);
  }
  Forecast forecast{softmax(logits, head.classes)};
  if (with_entropy) forecast.scatter = entropy_of(forecast.means, head.classes);
  return forecast;
}

Forecast forecast_values(const Head& head, const Value& outputs, const std::optional<Value>& offset) {
  const size_t levels = head.levels;
  const auto by_target = [&](size_t i) { return i % levels * head.targets + i / levels; };
  const auto sorted = levels > 0 ? std::optional(sort(pick(outputs, outputs->width, by_target), levels)) : std::nullopt;
  const auto [means, scatter] = head.mean_and_scatter<Value>([&](size_t i) {
    if (sorted) return pick(*sorted, head.targets, [&](size_t target) { return target * levels + i; });
    return offset ? outputs + *offset : slice(outputs, i * head.targets, head.targets);
  });
  return {.means = means, .scatter = head.has_scatter ? std::optional(scatter) : std::nullopt, .quantiles = sorted};
}

/// A stack's part of the mixture, in the order of MixedForecast's fields.
Value weighted_sums(const Forecast& forecast, const Value& shares, bool with_squares) {
  const Value means = cast(forecast.means, Type::float64);
  std::vector<Value> parts{means * shares};
  for (const std::optional<Value>& part : {forecast.scatter, forecast.quantiles}) {
    if (part) parts.push_back(cast(*part, Type::float64) * shares);
  }
  if (with_squares) parts.push_back(parts.front() * means);
  return sum_over_members(parts);
}

}  // namespace

Value entropy_of(const Value& probabilities, size_t classes) {
  constexpr double kLeast = 1e-37;  // so that an impossible class adds 0, and not NaN
  return -sum(probabilities * log(at_least(probabilities, Value(kLeast))), classes);
}

MixedForecast mix_members(const Model& model, const EncodedRow& row, bool with_entropy, HasOperator has_operator) {
  const Head head(model.features);
  const bool regression = head.classes == 0;
  std::optional<Value> sums;
  for (const std::vector<size_t>& members : model.stacks()) {
    const Stack stack(model, members);
    const Value outputs = stack.outputs(row.inputs, has_operator);
    const Forecast forecast =
        regression ? forecast_values(head, outputs, row.offset) : forecast_classes(head, outputs, model, with_entropy);
    const Value own = weighted_sums(forecast, stack.shares(), regression);
    sums = sums ? *sums + own : own;
  }

  MixedForecast mixed{slice(*sums, 0, head.means)};
  if (regression ? head.has_scatter : with_entropy) mixed.scatter = slice(*sums, head.scatter_at(0), head.targets);
  if (head.levels > 0) mixed.quantiles = slice(*sums, head.quantiles_at(0), head.targets * head.levels);
  if (regression) mixed.mean_squares = slice(*sums, head.width, head.targets);
  return mixed;
}

}  // namespace manyfit::portable
