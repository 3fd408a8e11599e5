#include "lib/nn/composites.hpp"

namespace manyfit::graph::composites {
namespace {

template <class Choice>
const Composite* among(std::string_view name) {
  const Names names = names_of(Choice{});
  const auto found = std::ranges::find(names, name);
  return found == names.end() ? nullptr : &of(static_cast<Choice>(found - names.begin()));
}

}  // namespace

const Composite* named(std::string_view name) {
  for (const Composite* each : {&kMatmul, &kMean, &kSoftmax, &kLayerNorm, &kDropout, &kScale, &kPeriodic, &kLookup,
                                &kConv, &kConvTranspose, &kMaxPool, &kAvgPool, &kLstm, &kGru}) {
    if (each->name == name) return each;
  }
  const Composite* activation = among<Activation>(name);
  return activation != nullptr ? activation : among<Loss>(name);
}

}  // namespace manyfit::graph::composites
