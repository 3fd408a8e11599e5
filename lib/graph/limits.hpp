// What a graph may hold. docs/limits.md has the same figures.
#pragma once

#include <cstddef>
#include <cstdint>

namespace manyfit::graph {

constexpr int kMaxRank = 8;
constexpr int kMaxRowAxes = 2;
constexpr size_t kMaxNodes = 200'000;
/// Of one LSTM or GRU, whose program has instructions for each.
constexpr int64_t kMaxRecurrentSteps = 10'000;
constexpr size_t kMaxName = 200;
/// Of any one tensor, for one row. With the rows, that still cannot overflow.
constexpr int64_t kMaxValues = int64_t{1} << 40;
/// Of one tensor that is computed, and of all, for one row.
constexpr int64_t kMaxComputedTensor = int64_t{1} << 30;
constexpr int64_t kMaxComputedValues = int64_t{1} << 32;
/// Engines keep integers in floats.
constexpr int64_t kMaxInteger = 1 << 24;

}  // namespace manyfit::graph
