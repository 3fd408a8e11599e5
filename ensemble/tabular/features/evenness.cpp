#include <algorithm>
#include <cmath>

#include "ensemble/tabular/features/matched.hpp"
#include "ensemble/tabular/features/targets.hpp"

namespace manyfit {

double evenness_of(const Features& features, const Table& table) {
  const std::vector<Cells> cells = match_cells(features, data_of(table), Encode::inputs_and_targets);
  std::vector<double> row_weights;
  if (const auto weight = features.weight_column()) {
    row_weights.resize(table.rows());
    all_gather(cells[*weight]).read(0, row_weights);
    for (double& own : row_weights) own /= features.columns[*weight].scaling.scale;
  }

  double sum = 0;
  for (const size_t target : features.targets) {
    const FeatureColumn& column = features.columns[target];
    const auto for_each_cell = [&](auto use) {
      all_gather(cells[target]).for_each([&](size_t row, double value) {
        const double weight = row_weights.empty() ? 1 : row_weights[row];
        if (!std::isnan(value) && weight > 0) use(value, weight * column.class_weight(value));
      });
    };
    // The weighted total, or the weight of each class.
    const bool classes = !column.categories.empty();
    std::vector<double> totals(std::max<size_t>(column.categories.size(), 1));
    const auto total_of = [&](double value) -> double& { return totals[classes ? static_cast<size_t>(value) : 0]; };
    double weights = 0;
    for_each_cell([&](double value, double weight) {
      total_of(value) += classes ? weight : weight * value;
      weights += weight;
    });

    double pulls = 0;
    double squares = 0;
    for_each_cell([&](double value, double weight) {
      const double mean = total_of(value) / weights;
      const double error = is_robust(features.objective.loss) ? 1 : classes ? 1 - mean : std::abs(value - mean);
      pulls += weight * error;
      squares += weight * error * weight * error;
    });
    sum += std::isnormal(squares) ? pulls / squares * pulls / static_cast<double>(features.rows) : 1;
  }
  return sum / static_cast<double>(features.targets.size());
}

}  // namespace manyfit
