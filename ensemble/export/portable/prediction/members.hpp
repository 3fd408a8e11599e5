// The members' networks, Head::forecast and the Mixture, as a graph.
#pragma once

#include <optional>

#include "ensemble/export/portable/prediction/inputs.hpp"

namespace manyfit::portable {

/// The members' forecasts, averaged by their shares in double precision. Its parts are as in Head.
struct MixedForecast {
  Tensor means;
  std::optional<Tensor> scatter{};
  std::optional<Tensor> quantiles{};
  std::optional<Tensor> mean_squares{};  ///< in a regression
};

/// The scatter of classes is left out unless `with_entropy`. It adds the members' weights and shares to the variables.
MixedForecast mix_members(const Figures& figures, const EncodedRow& row, bool with_entropy);

/// In nats, of each run of `classes`.
Tensor entropy_of(const Tensor& probabilities, size_t classes);

}  // namespace manyfit::portable
