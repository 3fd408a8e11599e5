// A dataset among ranks. Each keeps the inputs of one stretch of rows, and the targets of all: those are few, and with
// them every rank knows the folds, the weight of any batch and the truth behind any metric.
#pragma once

#include <cstdint>

#include "ensemble/tabular/features/features.hpp"

namespace manyfit {

/// With targets. The table is spread over the ranks, or whole on each.
Encoded encode_among_ranks(const Features& features, Table table);

/// The CRC-32 of all rows' inputs, wherever they are.
uint32_t checksum_of_inputs(const Dataset& data, size_t inputs);

}  // namespace manyfit
