#include "ensemble/explanation/subject.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "ensemble/options/operations.hpp"
#include "ensemble/prediction/predictor_pool.hpp"
#include "ensemble/tabular/groups/grouped_rows.hpp"
#include "lib/core/fail.hpp"
#include "lib/io/cells/text.hpp"

namespace manyfit::explanation {
namespace {

bool has_any_target(const Features& features, const Table& table) {
  return std::ranges::any_of(features.target_names(), [&](const std::string& name) {
    const std::optional<size_t> found = table.find(name);
    if (!found) return false;
    return data_of(table).columns[*found].cells.find([](double value) { return !std::isnan(value); }) < table.rows();
  });
}

std::vector<double> weights_in(const Features& features, const Table& table, const RowList& rows) {
  std::vector<double> weights(rows.size(), 1);
  const std::optional<size_t> column = features.weight_column();
  if (!column || !table.find(features.columns[*column].name)) return weights;
  const std::string& name = features.columns[*column].name;
  const std::vector<double> all = table.numbers(name);
  for (size_t i = 0; i < rows.size(); ++i) {
    weights[i] = all[rows[i]];
    if (!std::isfinite(weights[i]) || weights[i] < 0)
      refuse("{}: the weight {} must be 0 or more.", data_of(table).origins.locate(rows[i]), excerpt(name));
  }
  return weights;
}

}  // namespace

RowCopy::RowCopy(const Part& part, const RowList& rows)
    : count(rows.size()), width(part.model->features.inputs()), y_columns(part.encoded.y_columns), x(count * width) {
  const Dataset all = part.encoded.dataset();
  for (size_t i = 0; i < count; ++i) {
    all.x.read(rows[i] * width, 0, width, &x[i * width]);
    std::copy_n(all.y + size_t{rows[i]} * y_columns, y_columns, std::back_inserter(y));
  }
}

void RowCopy::take(size_t row, std::span<const size_t> inputs, const Numbers& donor) {
  for (const size_t input : inputs) x[row * width + input] = donor.at(0, input);
}

Subject::Subject(const Model& model, const Table& table, const ExplainOptions& options)
    : model_(model), table_(table), options_(options), has_targets_(has_any_target(model.features, table)) {
  const Options where = checked({.devices = options.devices, .engine = options.engine, .threads = options.threads});
  request_ = {where.devices, parse_choice<EngineKind>("⟦engine⟧", where.engine)};
  std::map<int, double> by_id;
  for (const size_t member : model.with_weights()) by_id[model.members[member].id] += model.members[member].share;
  for (const auto& [id, share] : by_id) {
    ids_.push_back(id);
    shares_.push_back(share);
  }

  Surprises surprises;
  if (model.groups.empty()) {
    parts_.push_back(part_of(model, table, surprises));
  } else {
    add_groups(surprises);
  }
  std::erase_if(parts_, [](const Part& part) { return std::ranges::none_of(part.weights, std::identity()); });
  for (const Part& part : parts_) rows_ += part.encoded.rows;
  if (rows_ == 0) refuse("The table has no row that counts, so there is nothing to explain.");
  if (const std::string message = surprises.message(); !message.empty()) tell(options.notify, "{}", message);
}

Part Subject::part_of(const Model& own, const Table& rows, Surprises& surprises) const {
  Features features = own.features;
  features.objective.weighted = true;  // so that a row counts for the targets that it has, and can stand for others
  if (has_targets_) features.fit_weight_unit(rows);
  Part part{.model = &own,
            .encoded = features.encode(rows, has_targets_ ? Encode::inputs_and_targets : Encode::inputs)};
  part.table_rows = has_targets_ ? std::move(part.encoded.positions) : row_range(0, part.encoded.rows);
  part.weights = weights_in(features, rows, part.table_rows);
  surprises.add(part.encoded.surprises);
  return part;
}

void Subject::add_groups(Surprises& surprises) {
  Features features = model_.features;
  features.objective.weighted = true;
  Matcher matcher(features, has_targets_ ? Encode::inputs_and_targets : Encode::inputs);
  const GroupedRows grouped(matcher, table_);
  Strays strays = grouped.strays();
  for (const GroupedRows::Part& own : grouped.parts()) {
    const Model* model = model_.groups[own.group].model.get();
    if (model == nullptr) {
      strays.add({own.rows.size(), 0, {features.groups()[own.group]}});
      continue;
    }
    Part& part = parts_.emplace_back(part_of(*model, grouped.table_of(own), surprises));
    part.group = own.group;
    for (uint32_t& row : part.table_rows) row = own.rows[row];
  }
  if (strays.rows == 0) return;
  if (parts_.empty()) refuse("There is nothing to explain: {}.", strays.reason(features));
  tell(options_.notify, "The explanation leaves out {}: {}.", counted(strays.rows, "row"), strays.reason(features));
}

double Subject::cost_of_row() const {
  return cost_of_predicting(model_) / static_cast<double>(std::max<size_t>(model_.predicting_groups().size(), 1));
}

void Subject::for_each_part(size_t rows, const Work& work) const {
  constexpr size_t kLeastRows = 8;
  constexpr size_t kCalls = 100;  // about so often each row is predicted, which a choice of device goes by
  const size_t count = std::clamp<size_t>(rows >= rows_ ? SIZE_MAX : rows / kLeastRows, 1, parts_.size());
  const Permutation order(parts_.size(), random(0).draw(Purpose::folds, 0));
  size_t in_drawn = 0;
  for (size_t i = 0; i < count; ++i) in_drawn += parts_[order(i)].encoded.rows;
  for (size_t i = 0; i < count; ++i) {
    const Part& part = parts_[order(i)];
    const size_t own =
        std::clamp<size_t>(part.encoded.rows * std::min(rows, in_drawn) / in_drawn, 1, part.encoded.rows);
    const std::optional<Model> of_group =
        model_.groups.empty() ? std::nullopt : std::optional(model_.of_group(part.group));
    PredictorPool(of_group ? *of_group : model_)
        .lend(request_, kCalls * own, options_.notify,
              [&](Predictor& predictor, Matcher& /*unused*/) { work(part, predictor, own); });
  }
}

void Subject::check_cancel() const {
  if (options_.should_stop && options_.should_stop()) fail("The explanation was stopped.");
}

double MemberSpread::std() const {
  Mean mean;
  Mean variance;
  double shares = 0;
  double squares = 0;
  for (const auto& [figure, share] : figures_) {
    mean.add(figure, share);
    shares += share;
    squares += square(share);
  }
  if (figures_.size() < 2) return 0;
  for (const auto& [figure, share] : figures_) variance.add(square(figure - *mean.value()), share);
  return std::sqrt(*variance.value() / (1 - squares / square(shares)));
}

}  // namespace manyfit::explanation
