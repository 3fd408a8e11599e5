#pragma once

#include <type_traits>

#include "lib/core/portable.hpp"

namespace manyfit::cuda {

constexpr int kWarp = 32;

// Products are made of atoms of 16 x 8 results, 8 deep: the shape of a tensor core's instruction.
constexpr int kAtomRows = 16;
constexpr int kAtomColumns = 8;
constexpr int kAtomDepth = 8;

/// How many pieces of `piece` cover `count`.
template <class T>
MANYFIT_INLINE constexpr T ceil_div(T count, std::type_identity_t<T> piece) {
  return (count + piece - 1) / piece;
}

template <class T>
MANYFIT_INLINE constexpr T round_up(T count, std::type_identity_t<T> multiple) {
  return ceil_div(count, multiple) * multiple;
}

}  // namespace manyfit::cuda
