#include "ensemble/assessment/linear/design.hpp"

#include <algorithm>
#include <cmath>

#include "lib/devices/world.hpp"
#include "lib/math/statistics.hpp"

namespace manyfit::linear {
namespace {

/// Of so many rows, those from which the inputs' correlations are taken.
size_t rows_to_correlate(size_t dense, size_t rows) {
  constexpr size_t kMostCorrelated = 256;
  return dense > kMostCorrelated ? 0 : std::min(rows, 8 * dense + 256);
}

/// Cholesky's factor, in place of the lower triangle.
void factorise(Vector& matrix, size_t side) {
  constexpr double kLeastPivot = 1e-12;
  for (size_t i = 0; i < side; ++i) {
    double* row = &matrix[i * side];
    for (size_t j = 0; j < i; ++j) row[j] = (row[j] - dot(row, &matrix[j * side], j)) / matrix[j * side + j];
    row[i] = std::sqrt(std::max(row[i] - dot(row, row, i), kLeastPivot));
  }
}

void solve_with(const Vector& factor, size_t side, double* vector) {
  for (size_t i = 0; i < side; ++i) vector[i] = (vector[i] - dot(&factor[i * side], vector, i)) / factor[i * side + i];
  for (size_t i = side; i-- > 0;) {
    vector[i] /= factor[i * side + i];
    add_multiple(vector, -vector[i], &factor[i * side], i);
  }
}

}  // namespace

Design::Design(const Features& features, const Dataset& data, const RowSample& sample)
    : data_(data), inputs_(features.inputs()) {
  const InputCounts counts = features.input_counts();
  centres_.resize(counts.numbers + counts.flags);
  factors_.resize(centres_.size(), 1);
  squares_.resize(dense() + counts.entries);
  standardise(sample, counts.numbers);
  correlate(thinned(sample.rows, rows_to_correlate(dense(), sample.rows.size())));
  // An input that the few rows lack must not pass for a copy of the intercept.
  if (rows_to_correlate(dense(), sample.rows.size()) == sample.rows.size()) return;
  for (double& correlation : correlations_) correlation *= 0.999;
}

bool Design::read(size_t row, Row& into) const {
  if (!data_.held.has(row)) return false;
  const size_t count = centres_.size();
  into.dense.resize(inputs_ + 1);
  double* values = into.dense.data();
  data_.x.read((row - data_.held.first) * inputs_, 0, inputs_, values);
  into.entries.resize(inputs_ - count);
  for (size_t i = count; i < inputs_; ++i) into.entries[i - count] = dense() + static_cast<size_t>(values[i]);
  const double* centres = centres_.data();
  const double* factors = factors_.data();
  for (size_t i = 0; i < count; ++i) values[i] = (values[i] - centres[i]) * factors[i];
  values[count] = 1;
  return true;
}

double Design::output(const Row& row, const double* coefficients) const {
  double sum = dot(row.dense.data(), coefficients, dense());
  for (const size_t entry : row.entries) sum += coefficients[entry];
  return sum;
}

void Design::add_to(double* coefficients, double factor, const Row& row) const {
  add_multiple(coefficients, factor, row.dense.data(), dense());
  for (const size_t entry : row.entries) coefficients[entry] += factor;
}

void Design::sum_over_ranks(std::span<double> values) const {
  if (data_.is_divided()) world().sum(values);
}

void Design::standardise(const RowSample& sample, size_t numbers) {
  const auto sum_of = [&](bool squares) {
    Vector sums(width());
    Row row;
    for (size_t i = 0; i < sample.rows.size(); ++i) {
      if (!read(sample.rows[i], row)) continue;
      if (squares) std::ranges::transform(row.dense, row.dense.begin(), square);
      add_to(sums.data(), sample.weights[i], row);
    }
    sum_over_ranks(sums);
    return sums;
  };
  const Vector sums = sum_of(false);
  const double rows = sums[intercept()];
  for (size_t i = 0; i < centres_.size(); ++i) centres_[i] = sums[i] / rows;
  squares_ = sum_of(true);
  for (size_t i = 0; i < numbers; ++i) {
    constexpr double kRounding = 1e-7;
    const double deviation = std::sqrt(squares_[i] / rows);
    const bool varies = deviation > kRounding * std::abs(centres_[i]);
    factors_[i] = varies ? 1 / deviation : 0;
    squares_[i] = varies ? rows : 0;
  }
}

void Design::correlate(const RowList& rows) {
  if (rows.empty()) return;
  const size_t side = dense();
  correlations_.resize(side * side);
  Row row;
  for (const uint32_t own : rows) {
    if (!read(own, row)) continue;
    for (size_t i = 0; i < side; ++i) add_multiple(&correlations_[i * side], row.dense[i], row.dense.data(), i + 1);
  }
  sum_over_ranks(correlations_);
  for (size_t i = 0; i < side; ++i) {
    for (size_t j = 0; j < i; ++j)
      correlations_[i * side + j] *=
          reciprocal_or_zero(std::sqrt(correlations_[i * side + i] * correlations_[j * side + j]));
  }
}

// Each output has its own diagonal of the Hessian, and all share the correlations.
Preconditioner Design::preconditioner(const Vector& curvature, double of_penalty) const {
  Vector roots;
  for (const double own : curvature) {
    for (size_t i = 0; i < width(); ++i)
      roots.push_back(1 / std::sqrt(own * squares_[i] + (i == intercept() ? 0 : of_penalty)));
  }
  const double usual = std::reduce(curvature.begin(), curvature.end()) / static_cast<double>(curvature.size());
  const size_t side = correlations_.empty() ? 0 : dense();
  Vector unpenalised(side);
  for (size_t i = 0; i < side; ++i)
    unpenalised[i] = std::sqrt(usual * squares_[i] / (usual * squares_[i] + of_penalty));
  Vector factor = correlations_;
  for (size_t i = 0; i < side; ++i) {
    for (size_t j = 0; j < i; ++j) factor[i * side + j] *= unpenalised[i] * unpenalised[j];
    factor[i * side + i] = 1;
  }
  factorise(factor, side);
  return [roots = std::move(roots), factor = std::move(factor), side, width = width()](Vector& vector) {
    std::ranges::transform(vector, roots, vector.begin(), std::multiplies());
    for (size_t first = 0; first < vector.size(); first += width) solve_with(factor, side, &vector[first]);
    std::ranges::transform(vector, roots, vector.begin(), std::multiplies());
  };
}

double Design::cost_of_correlating(size_t dense, size_t rows) {
  const auto side = static_cast<double>(dense);
  return static_cast<double>(rows_to_correlate(dense, rows)) * side * side / 2;
}

}  // namespace manyfit::linear
