#include "ensemble/tabular/features/targets.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ensemble/tabular/features/labels.hpp"
#include "ensemble/tabular/features/matched.hpp"
#include "lib/core/fail.hpp"
#include "lib/core/vectors.hpp"
#include "lib/io/cells/numbers.hpp"
#include "lib/io/cells/text.hpp"

namespace manyfit {
namespace {

/// Every class weighs the same in all, and a row weighs 1 on average.
std::vector<double> balanced(const std::vector<size_t>& counts) {
  const double each =
      static_cast<double>(std::reduce(counts.begin(), counts.end())) / static_cast<double>(counts.size());
  return collect<double>(counts, [&](size_t count) { return each / static_cast<double>(count); });
}

void weigh_label(Features& features, std::string_view item) {
  const size_t equals = item.rfind('=');
  const double weight = parse_plain_number(item.substr(equals + 1), '.').value_or(0);
  if (equals == std::string_view::npos || weight < 1e-6 || weight > 1e6) {
    refuse("⟦class_weight⟧ takes balanced, or a list such as no=1,yes=5 with weights from 1e-6 to 1e6, not {}.",
           excerpt(item));
  }
  bool found = false;
  for (const size_t target : features.targets) {
    FeatureColumn& column = features.columns[target];
    if (const auto position = LabelIndex(column.categories).find(item.substr(0, equals))) {
      column.class_weights[*position] = weight;
      found = true;
    }
  }
  if (!found) {
    refuse("⟦class_weight⟧ names the class {}, and the target has {}.", excerpt(item.substr(0, equals)),
           list_excerpts(features.classes()));
  }
}

}  // namespace

void weigh_classes(Features& features, std::span<const std::string> request,
                   std::span<const std::vector<size_t>> counts) {
  if (features.task != Task::classification)
    refuse("⟦class_weight⟧ is for classes. To weigh the rows of a regression, use ⟦weight⟧.");
  const bool balance = request.size() == 1 && request[0] == "balanced";
  for (size_t i = 0; i < counts.size(); ++i) {
    features.columns[features.targets[i]].class_weights =
        balance ? balanced(counts[i]) : std::vector(counts[i].size(), 1.0);
  }
  for (size_t i = 0; !balance && i < request.size(); ++i) weigh_label(features, request[i]);
}

void check_log_target(const Features& features) {
  if (!features.log_target()) return;
  if (features.task == Task::classification)
    refuse("⟦log_target⟧ is for numbers, and the target {} is taken as classes. Leave it out.",
           excerpt(features.target(0).name));
  if (has_log_link(features.objective.loss)) {
    refuse("⟦loss={}⟧ learns the logarithm of the mean already. Leave out ⟦log_target⟧, or the loss for the median.",
           name_of(features.objective.loss));
  }
}

void require_two_classes(const Features& features) {
  const size_t count = features.classes().size();
  if (count == 2) return;
  refuse("⟦threshold⟧ decides between two classes, and the target {} {}. Leave it out.",
         excerpt(features.target(0).name), count == 0 ? "is a quantity" : fmt::format("has {}", count));
}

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
        if (!std::isnan(value) && weight > 0) use(column.learned(value), weight * column.class_weight(value));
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

bool has_common_classes(const Features& features, const Table& table) {
  constexpr size_t kManyRows = 50;
  if (features.objective.link() != Link::softmax || features.objective.weighted) return false;
  std::vector<size_t> counts(features.classes().size());
  const std::vector<Cells> cells = match_cells(features, data_of(table), Encode::inputs_and_targets);
  all_gather(cells[features.targets[0]]).for_each([&](size_t /*row*/, double label) {
    if (!std::isnan(label)) ++counts[static_cast<size_t>(label)];
  });
  return counts.size() > 2 && std::ranges::min(counts) >= std::max(kManyRows, features.rows / counts.size() / 4);
}

}  // namespace manyfit
