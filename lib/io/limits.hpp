// The limits on tables. docs/limits.md lists them for users.
#pragma once

#include <cstddef>

namespace manyfit {

constexpr size_t kMaxColumns = 250'000;
constexpr size_t kMaxRows = 2'000'000'000;
constexpr size_t kMaxHeaderRows = 100;
constexpr size_t kMaxCellBytes = 1'000'000;
constexpr size_t kMaxRecordBytes = 32'000'000;
constexpr size_t kMaxClasses = 10'000;

/// Compressed data may grow to any size, but past kFreeExpansionBytes not by more than this factor.
constexpr size_t kMaxExpansion = 500;
constexpr size_t kFreeExpansionBytes = 256'000'000;

/// Squares of larger numbers, summed over the rows, overflow a double.
constexpr double kMaxMagnitude = 1e140;

}  // namespace manyfit
