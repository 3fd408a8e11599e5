#include "ensemble/prediction/groups/group_predictor.hpp"

#include <algorithm>

#include "ensemble/prediction/groups/pooling.hpp"
#include "ensemble/prediction/groups/prediction_rows.hpp"
#include "ensemble/prediction/predictor_pool.hpp"
#include "lib/core/fail.hpp"
#include "lib/core/parallel.hpp"
#include "lib/core/vectors.hpp"
#include "lib/io/cells/text.hpp"
#include "lib/io/table/spread.hpp"

namespace manyfit {

GroupPredictor::GroupPredictor(const Model& whole, const PredictOptions& options, BackendRequest request, Extras extras)
    : whole_(whole),
      options_(options),
      request_(std::move(request)),
      extras_(std::move(extras)),
      matcher_(whole.features, Encode::inputs) {
  if (!extras_.per_member) return;
  std::set<int> ids;
  for (const MemberState& member : whole.members) {
    if (extras_.all_members || member.share > 0) ids.insert(member.id);
  }
  member_ids_.assign(ids.begin(), ids.end());
}

void GroupPredictor::for_each_part(const GroupedRows& rows, const Work& work) {
  strays_.add(rows.strays());
  for (const auto& [group, own] : rows.parts()) {
    const std::string& name = whole_.features.groups()[group];
    const Model* model = whole_.groups[group].model.get();
    if (model == nullptr) {
      strays_.add({own.size(), 0, {name}});
    } else if (options_.interval && !Intervals::possible(model->conformal, *options_.interval)) {
      without_intervals_.insert(name);
    }
  }
  parallel_for(rows.parts().size(), [&](size_t i, int /*worker*/) {
    const GroupedRows::Part& part = rows.parts()[i];
    if (!whole_.groups[part.group].model) return;
    const Model own = whole_.of_group(part.group);
    PredictorPool(own).lend(request_, part.rows.size(), {}, [&](Predictor& predictor, Matcher& /*unused*/) {
      work(i, predictor, rows.table_of(part));
    });
  });
}

Prediction GroupPredictor::predict(const Table& table) {
  const GroupedRows rows(matcher_, table);
  Prediction all = blank_prediction(whole_, table.rows(), options_.interval.has_value(), member_ids_);
  std::vector<Surprises> surprises(rows.parts().size());
  for_each_part(rows, [&](size_t part, Predictor& predictor, const Table& own) {
    const Model& model = predictor.model();
    Extras extras = extras_;
    extras.intervals.reset();
    if (options_.interval && Intervals::possible(model.conformal, *options_.interval))
      extras.intervals.emplace(model.conformal, *options_.interval);
    const Encoded encoded = model.features.encode(own, Encode::inputs);
    place_rows(predict_rows(predictor, encoded.dataset(), 0, encoded.rows, extras), rows.parts()[part].rows, all);
    surprises[part] = encoded.surprises;
  });
  for (const Surprises& own : surprises) surprises_.add(own);
  return all;
}

void GroupPredictor::predict(const Table& table, size_t rows_at_once,
                             const std::function<void(size_t, const Prediction&)>& take) {
  for (size_t first = 0; first < table.rows(); first += rows_at_once)
    take(first, predict(to_table(slice(data_of(table), first, std::min(first + rows_at_once, table.rows())))));
}

Evaluation GroupPredictor::evaluate(const Table& table) {
  Features labelled = whole_.features;
  labelled.objective.weighted |= labelled.targets.size() > 1;  // so that a row counts for the targets that it has
  Matcher matcher(labelled, Encode::inputs_and_targets);
  const GroupedRows rows(matcher, table);
  if (rows.rows() == 0) refuse("No row has a value for '{}', so there is nothing to score.", labelled.target(0).name);
  if (rows.rows() < table.rows())
    tell(options_.notify, "{} rows without a target were left out.", table.rows() - rows.rows());

  const double level = options_.interval.value_or(Intervals::kUsualLevel);
  if (options_.interval) extras_.intervals.emplace(whole_.conformal, level);  // refuses one that no group has
  std::vector<std::optional<ScoredGroup>> scored(rows.parts().size());
  std::vector<Model> models(scored.size());
  std::vector<Surprises> surprises(scored.size());
  for_each_part(rows, [&](size_t part, Predictor& predictor, const Table& own) {
    Model& model = models[part] = *whole_.groups[rows.parts()[part].group].model;
    model.features.objective = labelled.objective;
    model.features.fit_weight_unit(own);
    const Encoded encoded = model.features.encode(own, Encode::inputs_and_targets);
    const ScoredRows found =
        score_rows(predictor, encoded.dataset(), {static_cast<uint32_t>(encoded.rows)}, {}, extras_.thresholds);
    const auto interval = Intervals::possible(model.conformal, level) ? std::optional(level) : std::nullopt;
    scored[part].emplace(scored_group(predictor.model(), found, summarize(model, found, interval))).model = &model;
    surprises[part] = encoded.surprises;
  });
  if (strays_.rows == rows.rows()) refuse("There is nothing to score: {}.", strays_.reason(labelled));

  std::vector<ScoredGroup> groups;
  std::vector<GroupScores> each;
  for (size_t part = 0; std::optional<ScoredGroup> & own : scored) {
    surprises_.add(surprises[part]);
    const std::string& name = labelled.groups()[rows.parts()[part++].group];
    if (!own) continue;
    each.push_back({name, own->evaluation.rows, own->evaluation.metrics});
    groups.push_back(std::move(*own));
  }
  Evaluation all = pooled_evaluation(whole_, groups);
  all.groups = std::move(each);
  all.rows_left_out = strays_.rows;
  warn_of_rest("No score counts");
  return all;
}

void GroupPredictor::warn() const { warn_of_rest("There is no prediction for"); }

void GroupPredictor::warn_of_rest(std::string_view fate_of_strays) const {
  if (strays_.rows > 0)
    tell(options_.notify, "{} {}: {}.", fate_of_strays, counted(strays_.rows, "row"), strays_.reason(whole_.features));
  if (!without_intervals_.empty()) {
    tell(options_.notify, "There are no intervals or sets in {}: too few rows were held out there for ⟦interval={}⟧.",
         the_groups(std::vector(without_intervals_.begin(), without_intervals_.end())), options_.interval.value_or(0));
  }
  if (const std::string message = surprises_.message(); !message.empty()) tell(options_.notify, "{}", message);
}

}  // namespace manyfit
