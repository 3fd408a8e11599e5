#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "lib/engine/numbers.hpp"

namespace manyfit {

/// Calls `take(floats, first)` for the first `count` numbers of a matrix, in order. Bytes come in pieces of whole rows,
/// so that all are never widened at once.
void in_floats(Numbers numbers, size_t count, size_t width, const auto& take) {
  if (count == 0) return;
  if (numbers.bytes == nullptr) return take(std::span(numbers.floats, count), size_t{0});
  constexpr size_t kPiece = 1 << 18;
  std::vector<float> piece;
  for (size_t first = 0; first < count; first += piece.size()) {
    piece.resize(std::min(count - first, (kPiece / width + 1) * width));
    for (size_t start = 0; start < piece.size(); start += width) numbers.read(first + start, 0, width, &piece[start]);
    take(std::span<const float>(piece), first);
  }
}

}  // namespace manyfit
