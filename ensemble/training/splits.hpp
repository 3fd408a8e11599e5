// Which rows each member trains and validates on.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "lib/engine/member.hpp"

namespace manyfit {

using RowList = std::vector<uint32_t>;

/// Rows of a job's dataset.
struct Split {
  RowList train;
  RowList valid{};
};

RowList row_range(size_t first, size_t count);
/// For an engine; the list must outlive it.
Rows view_of(const RowList& rows);

/// Moves a share of `rows` to the result, both keeping their order. The seed alone chooses; `draw` tells apart two
/// choices with one seed. At least one row goes and one stays, or `flag` is named in a refusal.
RowList hold_out(RowList& rows, double fraction, uint64_t seed, uint32_t draw, std::string_view flag);

}  // namespace manyfit
