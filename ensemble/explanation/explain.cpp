// Shares out the time between the two methods, and says what a reader has to know of the result.
#include <algorithm>
#include <cmath>

#include <manyfit/detail/inspect.hpp>
#include <manyfit/explain.hpp>

#include "ensemble/assessment/fingerprint.hpp"
#include "ensemble/explanation/dependence.hpp"
#include "ensemble/explanation/importance.hpp"
#include "lib/core/fail.hpp"
#include "lib/core/parallel.hpp"
#include "lib/core/vectors.hpp"
#include "lib/io/table_reader.hpp"

namespace manyfit::explanation {
namespace {

/// The multiply-adds that importance may take, which are some seconds on one core. Partial dependence gets half as
/// many.
constexpr double kWork = 1e11;
constexpr size_t kLeastRows = 100;
constexpr size_t kMostCurves = 20;
constexpr size_t kMostShuffles = 1000;

/// How many of something that takes `each` fit in `work`.
size_t affordable(double work, double each, size_t least, size_t most) {
  return static_cast<size_t>(
      std::clamp(work / each, static_cast<double>(least), static_cast<double>(std::max(least, most))));
}

/// A copy of the drawn rows, and their forecasts, stay within some tens of megabytes.
size_t most_rows(const Features& features) { return (size_t{1} << 23) / (features.inputs() + Head(features).width); }

/// Whether the table has as many rows as training's, and its numbers the same ranges and means.
bool looks_like_training_table(const Subject& subject) {
  const Features& features = subject.model().features;
  if (subject.rows() != features.rows) return false;
  const std::vector<ColumnSummary> given = subject.table().summary();
  bool compared = false;
  for (const FeatureColumn& column : features.columns) {
    const std::optional<size_t> found = subject.table().find(column.name);
    if (column.role == Role::ignored || column.type != ColumnType::number || !found || column.min == column.max)
      continue;
    const auto agrees = [&](std::optional<double> own, double trained) {
      return own && std::abs(*own - trained) <= 1e-6 * (column.max - column.min + std::abs(trained));
    };
    const ColumnSummary& own = given[*found];
    if (!agrees(own.mean, column.mean) || !agrees(own.min, column.min) || !agrees(own.max, column.max)) return false;
    compared = true;
  }
  return compared;
}

void recognise_rows(const Subject& subject, const Notify& notify, Explanation& into) {
  Mean fraction;
  for (const Part& part : subject.parts()) {
    fraction.add(trained_fraction(*part.model, part.encoded.dataset(), subject.has_targets()),
                 static_cast<double>(part.encoded.rows));
  }
  into.trained_fraction = fraction.value();
  if (!into.trained_fraction && !looks_like_training_table(subject)) {
    into.notes.emplace_back("The model keeps too little of its training rows to tell whether these are among them.");
    return;
  }
  into.trained_on = into.trained_fraction.value_or(1) > 0;
  if (!*into.trained_on) return;
  const double percent = std::max(1.0, std::round(100 * into.trained_fraction.value_or(1)));
  into.notes.push_back(fmt::format(
      "The model was trained on {}.{}",
      !into.trained_fraction ? "this table"
      : percent == 100       ? "these rows"
                             : fmt::format("about {}% of these rows", percent),
      subject.has_targets() ? " A column that it used to learn them by heart looks important too. Rows that were held "
                              "out show what matters for new ones."
                            : ""));
  tell(notify, "{}", into.notes.back());
}

std::vector<Factor> factors_to_shuffle(const Subject& subject, const ExplainOptions& options, Explanation& into) {
  constexpr size_t kLeastBlocks = 256;
  constexpr double kOverrun = 20;  // that is worth it to keep the columns apart
  const Features& features = subject.model().features;
  if (features.arrangement && options.features.empty()) return regions_as_factors(features);
  std::vector<Factor> columns = columns_as_factors(features, options.features);
  const size_t blocks = affordable(kOverrun * kWork, kLeastRows * subject.cost_of_row(), kLeastBlocks, columns.size());
  if (!options.features.empty() || blocks >= columns.size()) return columns;
  into.notes.push_back(detail::spell_settings(fmt::format(
      "The {} features are too many to shuffle one by one, so neighbours are joined in {} blocks. ⟦features⟧ names "
      "single ones.",
      columns.size(), blocks)));
  return in_blocks(columns, blocks);
}

/// Says how many rows have no other to take cells from.
bool can_shuffle(const Subject& subject, Explanation& into) {
  const size_t alone = std::ranges::count(subject.parts(), 1U, [](const Part& part) { return part.encoded.rows; });
  if (alone == subject.rows()) {
    into.notes.push_back(fmt::format("There is no importance, since a shuffle takes at least two rows{}.",
                                     subject.model().groups.empty() ? "" : " of one group"));
  } else if (alone > 0) {
    into.notes.push_back(fmt::format(
        "Cells are shuffled within each group, and {} of the {} rows cannot be, for want of a second. That makes each "
        "importance too small.",
        alone, subject.rows()));
  }
  return alone < subject.rows();
}

void add_importance(const Subject& subject, const ExplainOptions& options, Explanation& into) {
  constexpr size_t kUsualShuffles = 3;
  if (!can_shuffle(subject, into)) return;
  const std::vector<Factor> factors = factors_to_shuffle(subject, options, into);
  const double of_row = subject.cost_of_row() * static_cast<double>(factors.size());
  const auto wanted = static_cast<double>(options.shuffles.value_or(kUsualShuffles));
  const size_t rows = std::min(subject.rows(), options.rows.value_or(affordable(kWork, of_row * wanted, kLeastRows,
                                                                                most_rows(subject.model().features))));
  into.shuffles = options.shuffles.value_or(affordable(kWork, of_row * static_cast<double>(rows), 1, 10));
  measure_importance(subject, factors, rows, into);
}

/// The most important or, without that, those along which the held-out predictions varied most.
std::vector<Factor> factors_to_trace(const Model& model, const ExplainOptions& options, Explanation& into) {
  if (model.features.arrangement && options.features.empty()) {
    into.notes.push_back(detail::spell_settings(
        "Single values of an image or a series get a partial dependence only if ⟦features⟧ names them."));
    return {};
  }
  std::vector<Factor> columns = columns_as_factors(model.features, options.features);
  std::map<std::string_view, size_t> ranks;
  for (const Importance& own : into.importance) ranks.emplace(own.name, ranks.size());
  const bool is_ranked = into.importance.size() == columns.size();
  if (!is_ranked) ranks.clear();
  for (size_t i = 0; !is_ranked && model.diagnostics && i < model.diagnostics->profiles.size(); ++i)
    ranks.emplace(model.features.columns[model.diagnostics->profiles[i].column].name, i);
  std::ranges::stable_sort(columns, {},
                           [&](const Factor& own) { return ranks.contains(own.name) ? ranks.at(own.name) : SIZE_MAX; });
  if (!options.features.empty() || columns.size() <= kMostCurves) return columns;
  into.notes.push_back(detail::spell_settings(fmt::format(
      "Partial dependence is given for {} of the {} features. ⟦features⟧ names others.", kMostCurves, columns.size())));
  columns.resize(kMostCurves);
  return columns;
}

void add_dependence(const Subject& subject, const ExplainOptions& options, Explanation& into) {
  constexpr size_t kEnoughRows = 10'000;
  const std::vector<Factor> factors = factors_to_trace(subject.model(), options, into);
  if (factors.empty()) return;
  size_t points = 0;
  for (const Factor& factor : factors) points += points_for(subject.model().features.columns[*factor.column]);
  const double of_row = subject.cost_of_row() * static_cast<double>(points);
  const size_t most = std::min(kEnoughRows, most_rows(subject.model().features));
  measure_dependence(subject, factors, options.rows.value_or(affordable(kWork / 2, of_row, kLeastRows / 2, most)),
                     into);
}

void note_sampling(Explanation& into) {
  std::string drawn;
  for (const auto& [rows, method] :
       {std::pair{into.importance_rows, "importance"}, {into.dependence_rows, "partial dependence"}}) {
    if (rows > 0 && rows < into.rows) drawn += fmt::format("{}{} for {}", drawn.empty() ? "" : " and ", rows, method);
  }
  if (drawn.empty()) return;
  into.notes.push_back(detail::spell_settings(
      fmt::format("Of the {} rows, a sample was drawn: {}. ⟦rows⟧ sets its size.", into.rows, drawn)));
}

Explanation explanation_of(const Model& model, const Table& table, const ExplainOptions& options) {
  if (options.rows == 0) refuse("⟦rows⟧ must be at least 1.");
  if (options.shuffles == 0 || options.shuffles > kMostShuffles)
    refuse("⟦shuffles⟧ must be from 1 to {}.", kMostShuffles);
  const Subject subject(model, table, options);
  if (!subject.has_targets() && model.features.arrangement && options.features.empty()) {
    refuse(
        "An image or a series is explained by shuffling its parts, which needs the targets. Add them to the table, or "
        "name single values with ⟦features⟧.");
  }
  Explanation result{.rows = subject.rows()};
  recognise_rows(subject, options.notify, result);
  if (subject.has_targets()) {
    add_importance(subject, options, result);
  } else {
    result.notes.emplace_back("The table has no targets, so there is no importance.");
  }
  add_dependence(subject, options, result);
  if (const size_t others = table.rows() - subject.rows(); others > 0)
    result.notes.push_back(
        fmt::format("Left out, for want of a target or of members: {} of the table's {} rows.", others, table.rows()));
  note_sampling(result);
  return result;
}

}  // namespace
}  // namespace manyfit::explanation

namespace manyfit {

Explanation explain(const Ensemble& model, const Table& table, const ExplainOptions& options) {
  return on_threads(options.threads, [&] { return explanation::explanation_of(model_of(model), table, options); });
}

Table detail::read_with_any_targets(const Ensemble& model, const std::vector<std::filesystem::path>& paths,
                                    const ReadOptions& options) {
  Schema schema = model_of(model).features.schema(Encode::inputs_and_targets);
  for (Schema::Column& column : schema.columns) {
    if (column.target) column.need = Schema::Need::optional;
  }
  return TableReader(paths, schema, options).read_all();
}

}  // namespace manyfit
