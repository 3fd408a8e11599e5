// A Prediction, with its intervals, as a graph.
#pragma once

#include "ensemble/export/portable/prediction/members.hpp"

namespace manyfit::portable {

std::vector<Port> output_ports(const Figures& figures, const ExportOptions& options, const EncodedRow& row,
                               const MixedForecast& mixed);

}  // namespace manyfit::portable
