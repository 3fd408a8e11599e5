// The values that targets, weights, offsets and token ids may have.
#pragma once

#include <span>

#include "ensemble/tabular/features/features.hpp"
#include "lib/io/table/moments.hpp"
#include "lib/io/table/table_data.hpp"

namespace manyfit {

constexpr double kLargestExposure = 1e30;
constexpr double kLargestOffset = 80;

/// Refuses the first value outside its domain, with its line. `cells` has those of each of `features.columns`, empty
/// where they are not needed, and `rows` marks the rows that count.
void check_domains(const Features& features, std::span<const Cells> cells, const RowMask& rows, const Origins& origins);

}  // namespace manyfit
