#include <manyfit/detail/file_names.hpp>
#include <manyfit/detail/inspect.hpp>
#include <manyfit/ensemble.hpp>

#include "ensemble/model/inspect_json.hpp"
#include "ensemble/model/model_file.hpp"
#include "ensemble/options/operations.hpp"
#include "ensemble/prediction/evaluation.hpp"
#include "ensemble/prediction/groups/group_predictor.hpp"
#include "ensemble/prediction/prediction.hpp"
#include "ensemble/prediction/prediction_csv.hpp"
#include "ensemble/prediction/predictor_pool.hpp"
#include "ensemble/tabular/features/targets.hpp"
#include "lib/core/fail.hpp"
#include "lib/core/parallel.hpp"
#include "lib/io/csv/writer.hpp"
#include "lib/io/read_table.hpp"
#include "lib/io/safetensors.hpp"
#include "lib/io/table_reader.hpp"

namespace manyfit {
namespace {

BackendRequest request_of(const PredictOptions& options) {
  const Options where = checked({.devices = options.devices, .engine = options.engine, .threads = options.threads});
  return {where.devices, parse_choice<EngineKind>("⟦engine⟧", where.engine)};
}

void with_predictor(PredictorPool& pool, const PredictOptions& options, size_t rows,
                    const std::function<void(Predictor&, Matcher&)>& work) {
  const BackendRequest request = request_of(options);
  with_threads(options.threads, [&] { pool.lend(request, rows, options.notify, work); });
}

void warn(const PredictOptions& options, const std::string& message) {
  if (!message.empty()) tell(options.notify, "{}", message);
}

void check_position(std::string_view what, size_t position, size_t count) {
  if (position >= count) refuse("There is no {} {}: this model's are counted from 0 to {}.", what, position, count - 1);
}

/// A second row of names can pass for data, and would get a prediction. New files need not have one.
std::string reminder_of_header(const Model& model, const ReadOptions& options) {
  const auto flag = std::ranges::find(model.source, "--header-rows");
  if (options.header_rows || model.source.end() - flag < 2 || flag[1] == "0" || flag[1] == "1") return "";
  return fmt::format("The training table was read with ⟦header_rows={}⟧. If this file starts alike, give that too.",
                     flag[1]);
}

std::vector<double> thresholds_of(const Features& features, const PredictOptions& options) {
  if (!options.threshold) return {};
  require_two_classes(features);
  if (!(*options.threshold > 0 && *options.threshold < 1))
    refuse("⟦threshold⟧ must be above 0 and below 1, not {}.", *options.threshold);
  std::vector thresholds(features.targets.size(), *options.threshold);
  return thresholds;
}

Extras extras_of(const Model& model, const PredictOptions& options) {
  if (options.logits && model.features.task != Task::classification)
    refuse("A regression has no logits. Leave out ⟦logits⟧: ⟦per_member⟧ gives each member's own values.");
  if (options.logits && !options.per_member)
    refuse("⟦logits⟧ needs ⟦per_member⟧: each member has its own, and the ensemble mixes their probabilities.");
  if (options.all_members && !options.per_member) refuse("⟦all_members⟧ needs ⟦per_member⟧.");
  Extras extras{.per_member = options.per_member, .logits = options.logits, .all_members = options.all_members};
  extras.thresholds = thresholds_of(model.features, options);
  if (!options.interval) return extras;
  extras.intervals.emplace(model.conformal, *options.interval);
  if (!model.conformal.exact) {
    warn(options,
         "The coverage is approximate. It is exact only after training with ⟦calibration⟧, on rows that come neither "
         "in groups nor in time order.");
  }
  return extras;
}

}  // namespace

Ensemble::Ensemble(std::shared_ptr<const Model> model)
    : model_(std::move(model)), predictors_(std::make_shared<PredictorPool>(*model_)) {}

Ensemble to_ensemble(Model model) { return Ensemble(std::make_shared<const Model>(std::move(model))); }
const Model& model_of(const Ensemble& ensemble) { return *ensemble.model_; }

Prediction Ensemble::predict(const Table& table, const PredictOptions& options) const {
  const Extras extras = extras_of(*model_, options);
  Prediction prediction;
  if (!model_->groups.empty()) {
    GroupPredictor groups(*model_, options, request_of(options), extras);
    with_threads(options.threads, [&] { prediction = groups.predict(table); });
    groups.warn();
    return prediction;
  }
  with_predictor(*predictors_, options, table.rows(), [&](Predictor& predictor, Matcher& matcher) {
    const Encoded rows = encode(matcher, table);
    warn(options, rows.surprises.message());
    prediction = predict_rows(predictor, rows.dataset(), 0, rows.rows, extras);
  });
  return prediction;
}

void Ensemble::predict_csv(const std::vector<std::filesystem::path>& data,
                           const std::function<void(std::string_view)>& write, const PredictOptions& options,
                           const ReadOptions& read_options) const {
  constexpr size_t kCellsAtOnce = 1 << 19;
  const Features& features = model_->features;
  const Extras extras = extras_of(*model_, options);
  warn(options, reminder_of_header(*model_, read_options));
  CsvWriter csv(!options.no_formula_guard);
  Surprises surprises;
  std::vector<int> member_ids;
  std::optional<GroupPredictor> groups;
  if (!model_->groups.empty()) {
    member_ids = groups.emplace(*model_, options, request_of(options), extras).member_ids();
  } else {
    with_predictor(*predictors_, options, 0, [&](Predictor& predictor, Matcher& /*of_inputs*/) {
      member_ids = predict_rows(predictor, {}, 0, 0, extras).member_ids;
    });
  }
  Schema schema = features.schema(Encode::inputs);
  schema.id = read_options.id.empty() ? features.id : read_options.id;

  bool lacks_ids = false;
  with_threads(options.threads, [&] {
    TableReader reader(data, schema, read_options);
    std::optional<Table> table = reader.next();
    const PredictionCsv columns(features,
                                {options.interval.has_value(), options.uncertainty, member_ids, options.logits},
                                table && data_of(*table).ids ? schema.id : "");
    columns.write_header(csv);
    const size_t rows_at_once = std::max<size_t>(1, kCellsAtOnce / columns.columns());
    // A stream's length is unknown, so `auto` weighs the rows so far.
    for (size_t seen = 0; table; table = reader.next()) {
      seen += table->rows();
      const std::shared_ptr<const Ids> ids = data_of(*table).ids;
      lacks_ids |= !ids && !schema.id.empty();
      const auto write_rows = [&](size_t first, const Prediction& prediction) {
        for (size_t row = 0; row < prediction.rows; ++row)
          columns.write_row(prediction, row, csv, id_at(ids.get(), first + row));
        write(csv.text());
        csv.clear();
      };
      if (groups) {
        groups->predict(*table, rows_at_once, write_rows);
        continue;
      }
      with_predictor(*predictors_, options, seen, [&](Predictor& predictor, Matcher& matcher) {
        const Encoded rows = encode(matcher, *table);
        table.reset();
        surprises.add(rows.surprises);
        for (size_t first = 0; first < rows.rows; first += rows_at_once)
          write_rows(first,
                     predict_rows(predictor, rows.dataset(), first, std::min(rows_at_once, rows.rows - first), extras));
      });
    }
  });
  if (!csv.text().empty()) write(csv.text());
  if (lacks_ids) {
    tell(options.notify,
         "The table lacks '{}', the id of training, so its predictions have none. ⟦id⟧ names another column.",
         schema.id);
  }
  groups ? groups->warn() : warn(options, surprises.message());
  if (csv.guarded() > 0) {
    tell(options.notify,
         "{} cells that a spreadsheet would run as formulas were given a leading apostrophe. "
         "⟦no_formula_guard⟧ writes them as they are.",
         csv.guarded());
  }
}

Evaluation Ensemble::evaluate(const Table& table, const PredictOptions& options) const {
  if (!model_->groups.empty()) {
    GroupPredictor groups(*model_, options, request_of(options),
                          {.thresholds = thresholds_of(model_->features, options)});
    return on_threads(options.threads, [&] { return groups.evaluate(table); });
  }
  Features features = model_->features;
  features.objective.weighted |= features.targets.size() > 1;  // so that a row counts for the targets that it has
  features.fit_weight_unit(table);
  const std::vector<double> thresholds = thresholds_of(features, options);
  Evaluation evaluation;
  with_predictor(*predictors_, options, table.rows(), [&](Predictor& predictor, Matcher& /*of_inputs*/) {
    const Encoded rows = features.encode(table, Encode::inputs_and_targets);
    if (rows.rows == 0) refuse("No row has a value for '{}', so there is nothing to score.", targets().front());
    if (rows.rows < table.rows())
      tell(options.notify, "{} rows without a target were left out.", table.rows() - rows.rows);
    warn(options, rows.surprises.message());
    const ScoredRows scored = score_rows(predictor, rows.dataset(), {static_cast<uint32_t>(rows.rows)}, {}, thresholds);
    evaluation = summarize(*model_, scored, options.interval ? options.interval : usual_interval(*model_));
    for (const auto& [member, metrics] : scored.scores.members)
      evaluation.members[model_->members[member].id] = metrics;
  });
  return evaluation;
}

Table Ensemble::read_labelled(const std::vector<std::filesystem::path>& data, const ReadOptions& options) const {
  return TableReader(data, model_->features.schema(Encode::inputs_and_targets), options).read_all();
}

Table Ensemble::read_unlabelled(const std::vector<std::filesystem::path>& data, const ReadOptions& options) const {
  return TableReader(data, model_->features.schema(Encode::inputs), options).read_all();
}

void Ensemble::save(const std::filesystem::path& path) const {
  detail::check_model_name(path);
  save_model(*model_, path);
}

Task Ensemble::task() const { return model_->features.task; }
std::vector<std::string> Ensemble::targets() const { return model_->features.target_names(); }
std::vector<std::string> Ensemble::classes(size_t target) const {
  check_position("target", target, model_->features.targets.size());
  return model_->features.target(target).categories;
}
std::vector<ColumnRecord> Ensemble::columns() const { return column_records(model_->features); }
size_t Ensemble::rows() const { return model_->features.rows; }

Options Ensemble::options() const {
  Options options;
  for (const auto& [name, value] : model_->options) options.set(name, value);
  return options;
}

std::string Ensemble::recipe() const { return model_->recipe; }
std::string Ensemble::loss() const { return model_->features.loss_name(); }
double Ensemble::temperature() const { return model_->temperature; }
std::vector<double> Ensemble::thresholds() const { return model_->thresholds; }
std::string Ensemble::engine() const { return model_->engine; }
std::string Ensemble::engine_reason() const { return model_->engine_reason; }
std::vector<std::string> Ensemble::devices() const { return model_->devices; }
size_t Ensemble::members() const { return model_->members.size(); }
MemberRecord Ensemble::member(size_t index) const {
  check_position("member", index, members());
  return model_->record(index);
}
std::vector<GroupRecord> Ensemble::groups() const { return group_records(*model_); }
const std::map<std::string, Evaluation>& Ensemble::evaluations() const { return model_->evaluations; }
std::optional<Baselines> Ensemble::baselines() const { return model_->baselines(); }
const Leaderboard& Ensemble::leaderboard() const { return model_->leaderboard; }
Prediction Ensemble::out_of_fold() const {
  return out_of_fold_prediction(*model_, {0, model_->out_of_fold.table_rows});
}
std::string Ensemble::to_json() const { return inspect_json(*model_); }

Ensemble load(const std::filesystem::path& path) { return to_ensemble(load_model(path)); }

Table detail::read_table_for(const Ensemble& model, std::span<const std::filesystem::path> paths,
                             const ReadOptions& options) {
  return read_table(paths, options, model_of(model).features.encoding.name);
}

const std::map<std::string, detail::LayerRecords>& detail::layers_of(const Ensemble& model) {
  return model_of(model).layers;
}

std::string detail::failure_after_training(const Ensemble& model) { return spell_settings(model_of(model).failure); }

std::string detail::id_of(const Ensemble& model) { return model_of(model).features.id; }

bool detail::is_model_file(const std::filesystem::path& path) { return looks_like_safetensors(path); }

}  // namespace manyfit
