#include "ensemble/explanation/dependence.hpp"

#include <algorithm>
#include <cmath>

#include "ensemble/tabular/features/matched.hpp"
#include "ensemble/tabular/groups/grouped_rows.hpp"
#include "lib/core/fail.hpp"
#include "lib/core/vectors.hpp"
#include "lib/io/cells/dates.hpp"

namespace manyfit::explanation {
namespace {

constexpr size_t kGridPoints = 16;
constexpr size_t kMostCategories = 50;

/// A value of the grid is one that some row has, so that row's inputs encode it.
struct GridPoint {
  double value;
  uint32_t row;  ///< in the table
};

using Grid = std::vector<GridPoint>;

Grid distinct(Grid sorted) {
  const auto are_equal = [](const GridPoint& a, const GridPoint& b) { return a.value == b.value; };
  sorted.erase(std::unique(sorted.begin(), sorted.end(), are_equal), sorted.end());
  return sorted;
}

/// Evenly spaced in rank. Where most rows share a value, the points that it swallows go to the other values.
Grid quantiles_of(const Grid& sorted) {
  const auto spaced = [](const Grid& all, size_t count) {
    return collect<GridPoint>(indices(count), [&](size_t i) { return all[(2 * i + 1) * all.size() / (2 * count)]; });
  };
  Grid values = distinct(sorted);
  if (values.size() <= kGridPoints) return values;
  Grid grid = distinct(spaced(sorted, kGridPoints));
  std::ranges::copy(spaced(values, kGridPoints - grid.size()), std::back_inserter(grid));
  std::ranges::stable_sort(grid, {}, &GridPoint::value);
  return distinct(std::move(grid));
}

Grid commonest_of(const Grid& sorted) {
  Grid grid = distinct(sorted);
  std::ranges::stable_sort(grid, std::greater(), [&](const GridPoint& point) {
    return std::ranges::upper_bound(sorted, point.value, {}, &GridPoint::value) -
           std::ranges::lower_bound(sorted, point.value, {}, &GridPoint::value);
  });
  grid.resize(std::min(grid.size(), kMostCategories));
  std::ranges::sort(grid, {}, &GridPoint::value);
  return grid;
}

Grid grid_of(const FeatureColumn& column, const Cells& cells, const RowList& rows) {
  const bool has_labels = column.type == ColumnType::category;
  Grid present;
  std::optional<GridPoint> missing;
  for (const uint32_t row : rows) {
    GridPoint point{0, row};
    cells.read(row, {&point.value, 1});
    if (std::isnan(point.value)) missing = point;
    if (std::isfinite(point.value) && !(has_labels && point.value == kUnknownCategory)) present.push_back(point);
  }
  std::ranges::stable_sort(present, {}, &GridPoint::value);
  Grid grid = has_labels ? commonest_of(present) : quantiles_of(present);
  if (missing && column.has_indicator) grid.push_back(*missing);
  return grid;
}

std::vector<Grid> grids_of(const Subject& subject, const std::vector<Factor>& factors) {
  constexpr size_t kEnoughRows = 1 << 16;
  const Features& features = subject.model().features;
  RowList all;
  for (const Part& part : subject.parts()) std::ranges::copy(part.table_rows, std::back_inserter(all));
  const Permutation order(all.size(), Random{}.draw(Purpose::holdout, 0));
  const auto rows =
      collect<uint32_t>(indices(std::min(all.size(), kEnoughRows)), [&](size_t i) { return all[order(i)]; });
  const std::vector<Cells> cells = match_cells(features, data_of(subject.table()), Encode::inputs);
  return collect<Grid>(
      factors, [&](const Factor& own) { return grid_of(features.columns[*own.column], cells[*own.column], rows); });
}

/// Places among a forecast's means. Of very many classes, those with the most rows.
std::vector<size_t> outputs_to_follow(const Model& model) {
  constexpr size_t kMostOutputs = 100;
  const Head head(model.features);
  std::vector<size_t> outputs = indices_where(head.means, [&](size_t i) { return head.classes != 2 || i % 2 == 1; });
  if (head.classes > kMostOutputs && model.diagnostics)
    std::ranges::stable_sort(outputs, std::greater(), [&](size_t i) { return model.diagnostics->tallies[i].actual; });
  outputs.resize(std::min(outputs.size(), kMostOutputs));
  std::ranges::sort(outputs);
  return outputs;
}

std::string name_of_output(const Features& features, size_t output) {
  const size_t classes = features.classes().size();
  if (classes == 0) return features.target(output).name;
  return features.target(output / classes).name + " = " + features.classes(output / classes)[output % classes];
}

std::string label_of(const FeatureColumn& column, double value) {
  if (std::isnan(value)) return "";
  if (column.type == ColumnType::category) return column.categories[static_cast<size_t>(value)];
  return column.type == ColumnType::date ? format_date(value) : fmt::format("{:.7g}", value);
}

/// The mean predictions at one point of a grid.
struct Averages {
  std::vector<Mean> ensemble;  ///< [outputs]
  std::vector<Mean> members;   ///< [members, outputs]
};

class Tracer {
 public:
  Tracer(const Subject& subject, const std::vector<Factor>& factors)
      : subject_(subject),
        factors_(factors),
        outputs_(outputs_to_follow(subject.model())),
        grids_(grids_of(subject, factors)) {
    const Averages none{std::vector<Mean>(outputs_.size()),
                        std::vector<Mean>(subject.shares().size() * outputs_.size())};
    for (const Grid& grid : grids_) {
      averages_.emplace_back(grid.size(), none);
      std::ranges::transform(grid, std::back_inserter(donor_rows_), &GridPoint::row);
    }
    std::ranges::sort(donor_rows_);
    donor_rows_.erase(std::unique(donor_rows_.begin(), donor_rows_.end()), donor_rows_.end());
    donors_ = rows_of_table(subject.table(), donor_rows_);
  }

  void add(const Part& part, Predictor& predictor, size_t count) {
    const Dataset all = part.encoded.dataset();
    const Permutation order(all.rows, subject_.random(part.group).draw(Purpose::holdout, 1));
    const auto rows = collect<uint32_t>(indices(count), order);
    const auto weights = collect<double>(rows, [&](uint32_t row) {
      return part.weights[row] * static_cast<double>(all.rows) / static_cast<double>(count);
    });
    rows_ += count;

    const Encoded donors = part.model->features.encode(donors_, Encode::inputs);
    RowCopy copy(part, rows);
    for (size_t factor = 0; factor < factors_.size(); ++factor) {
      const std::vector<size_t>& inputs = factors_[factor].inputs;
      for (size_t point = 0; point < grids_[factor].size(); ++point) {
        const size_t donor = std::ranges::lower_bound(donor_rows_, grids_[factor][point].row) - donor_rows_.begin();
        for (size_t i = 0; i < count; ++i) copy.take(i, inputs, donors.dataset().x + donor * copy.width);
        predict(predictor, copy, weights, averages_[factor][point]);
      }
      for (size_t i = 0; i < count; ++i) copy.take(i, inputs, all.x + rows[i] * copy.width);
    }
  }

  void report(Explanation& into) const {
    const Features& features = subject_.model().features;
    into.dependence_rows = rows_;
    into.outputs = collect<std::string>(outputs_, [&](size_t output) { return name_of_output(features, output); });
    for (size_t factor = 0; factor < factors_.size(); ++factor) {
      if (!grids_[factor].empty()) into.partial_dependence.push_back(curve_of(factor));
    }
  }

 private:
  /// As in any prediction, members are mixed before their mean is put in the target's units.
  void predict(Predictor& predictor, const RowCopy& copy, std::span<const double> weights, Averages& into) const {
    subject_.check_cancel();
    const Model& model = predictor.model();
    const size_t count = outputs_.size();
    const auto in_units = [&](size_t output, double value) {
      return model.features.task == Task::regression ? model.features.target(output).decoded(value) : value;
    };
    std::vector<double> mixed(copy.count * count);
    predictor.run(copy.dataset(), {static_cast<uint32_t>(copy.count)}, [&](const Predictor::Piece& piece) {
      for (size_t i = 0; i < piece.members; ++i) {
        const MemberState& member = model.members[predictor.members()[piece.first_member + i]];
        Mean* own = &into.members[subject_.place_of(member) * count];
        for (size_t cell = 0; cell < piece.rows * count; ++cell) {
          const size_t output = outputs_[cell % count];
          const double value = piece.of(i)[cell / count * piece.width + output];
          own[cell % count].add(in_units(output, value), weights[piece.first_row + cell / count]);
          mixed[piece.first_row * count + cell] += member.share * value;
        }
      }
    });
    for (size_t cell = 0; cell < mixed.size(); ++cell)
      into.ensemble[cell % count].add(in_units(outputs_[cell % count], mixed[cell]), weights[cell / count]);
  }

  double spread_at(const Averages& point, size_t output) const {
    MemberSpread spread;
    for (size_t member = 0; member < subject_.shares().size(); ++member) {
      if (const auto own = point.members[member * outputs_.size() + output].value())
        spread.add(*own, subject_.shares()[member]);
    }
    return spread.std();
  }

  PartialDependence curve_of(size_t factor) const {
    const FeatureColumn& column = subject_.model().features.columns[*factors_[factor].column];
    PartialDependence curve{column.name, column.type};
    for (const auto& [value, row] : grids_[factor]) {
      const bool is_label = column.type == ColumnType::category && !std::isnan(value);
      curve.values.push_back(is_label ? static_cast<double>(curve.values.size()) : value);
      curve.labels.push_back(label_of(column, value));
    }
    for (size_t output = 0; output < outputs_.size(); ++output) {
      const auto mean_at = [&](const Averages& point) { return point.ensemble[output].value().value_or(NAN); };
      curve.mean.push_back(collect<double>(averages_[factor], mean_at));
      curve.std.push_back(
          collect<double>(averages_[factor], [&](const Averages& point) { return spread_at(point, output); }));
    }
    return curve;
  }

  const Subject& subject_;
  const std::vector<Factor>& factors_;
  std::vector<size_t> outputs_;
  std::vector<Grid> grids_;
  std::vector<std::vector<Averages>> averages_;  ///< [factors][points]
  RowList donor_rows_;                           ///< those that the grids' values come from, rising
  Table donors_;
  size_t rows_ = 0;
};

}  // namespace

size_t points_for(const FeatureColumn& column) {
  return column.type == ColumnType::category ? std::min(column.categories.size(), kMostCategories) : kGridPoints;
}

void measure_dependence(const Subject& subject, const std::vector<Factor>& factors, size_t rows, Explanation& into) {
  Tracer tracer(subject, factors);
  subject.for_each_part(rows,
                        [&](const Part& part, Predictor& predictor, size_t own) { tracer.add(part, predictor, own); });
  tracer.report(into);
}

}  // namespace manyfit::explanation
