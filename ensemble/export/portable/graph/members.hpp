// The members' networks, Head::forecast and the Mixture, on Values.
#pragma once

#include <optional>

#include "ensemble/export/portable/graph/inputs.hpp"

namespace manyfit::portable {

/// The members' forecasts, averaged by their shares in double precision. Its parts are as in Head.
struct MixedForecast {
  Value means;
  std::optional<Value> scatter{};
  std::optional<Value> quantiles{};
  std::optional<Value> mean_squares{};  ///< in a regression
};

/// The scatter of classes is left out unless `with_entropy`.
MixedForecast mix_members(const Model& model, const EncodedRow& row, bool with_entropy, HasOperator has_operator);

/// In nats, of each run of `classes`.
Value entropy_of(const Value& probabilities, size_t classes);

}  // namespace manyfit::portable
