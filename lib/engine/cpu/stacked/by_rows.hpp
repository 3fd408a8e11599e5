// The layers that are not dense, one row after another.
#pragma once

#include <Eigen/Core>

#include "lib/engine/layer.hpp"

namespace manyfit::cpu {

using Eigen::Index;

template <class T>
using Matrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

template <class T>
Strided<T> row_of(Matrix<T>& matrix, Index row) {
  return {&matrix(row, 0)};
}

template <class T>
void forward_by_rows(const Layer& layer, const T* weights, Matrix<T>& x, Matrix<T>& y) {
  with_formula(layer, weights, [&](auto formula) {
    for (Index row = 0; row < x.rows(); ++row) {
      for (int group = 0; group < formula.groups(); ++group) formula.forward(group, row_of(x, row), row_of(y, row));
    }
  });
}

/// Adds to `gradient`, which is all of the member's, and returns the gradient by x.
template <class T>
Matrix<T> backward_by_rows(const Layer& layer, const T* weights, Matrix<T>& x, Matrix<T>& dy, T* gradient) {
  Matrix<T> dx(x.rows(), x.cols());
  T* own = gradient + layer.weight;
  with_formula(layer, weights, [&]<class Formula>(Formula formula) {
    for (Index row = 0; row < x.rows(); ++row) {
      for (int group = 0; group < formula.groups(); ++group)
        formula.backward(group, row_of(x, row), row_of(dy, row), row_of(dx, row));
      if constexpr (kScatters<Formula>) {
        for (int unit = 0; unit < formula.units(); ++unit)
          formula.scatter_gradient(unit, row_of(x, row), row_of(dy, row), own);
      } else if constexpr (Formula::kTerms > 0) {
        for (int unit = 0; unit < formula.units(); ++unit) {
          T sums[Formula::kTerms]{};
          formula.add_gradient(unit, row_of(x, row), row_of(dy, row), sums);
          for (int term = 0; term < Formula::kTerms; ++term) own[term * formula.units() + unit] += sums[term];
        }
      }
    }
  });
  return dx;
}

}  // namespace manyfit::cpu
