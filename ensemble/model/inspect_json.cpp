#include "ensemble/model/inspect_json.hpp"

#include <manyfit/detail/array_columns.hpp>
#include <manyfit/detail/inspect.hpp>

#include "ensemble/model/results_json.hpp"

namespace manyfit {
namespace {

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json column_to_json(const ColumnSummary& column) {
  Json json{{"name", column.name}, {"type", to_string(column.type)}, {"missing", column.missing}};
  if (column.type == ColumnType::number) json["mean"] = or_null(column.mean);
  if (column.type == ColumnType::number || column.type == ColumnType::date) {
    json["min"] = or_null(column.min);
    json["max"] = or_null(column.max);
  } else {
    json["distinct"] = or_null(column.distinct);
  }
  return json;
}

Json member_to_json(const MemberRecord& member) {
  Json json{{"id", member.id},
            {"trial", or_null(member.trial)},
            {"fold", or_null(member.fold)},
            {"status", to_string(member.status)},
            {"settings", settings_to_json(member.settings)},
            {"epochs", member.epochs},
            {"best_epoch", or_null(member.best_epoch)},
            {"train_loss", or_null(member.train_loss)},
            {"valid_loss", or_null(member.valid_loss)},
            {"valid_rows", member.valid_rows},
            {"share", member.share},
            {"refitted", member.refitted}};
  if (member.group) json["group"] = *member.group;
  return json;
}

/// `own` is null if it has no members.
Json group_to_json(const GroupRecord& group, const Model* own) {
  Json json{{"name", group.name}, {"rows", group.rows}, {"members", group.members}, {"metrics", group.metrics}};
  if (own == nullptr || own->features.task == Task::regression) return json;
  json["temperature"] = own->temperature;
  for (size_t i = 0; i < own->thresholds.size(); ++i)
    json["threshold"][own->features.target(i).name] = own->thresholds[i];
  return json;
}

Json baselines_to_json(const Baselines& baselines) {
  return {{"scored_on", baselines.scored_on},
          {"metric", baselines.metric},
          {"constant", baselines.constant},
          {"linear", or_null(baselines.linear)},
          {"linear_penalty", baselines.linear_penalty > 0 ? Json(baselines.linear_penalty) : Json()},
          {"linear_note", text_or_null(baselines.linear_note)},
          {"beaten", baselines.beaten},
          {"verdict", baselines.verdict}};
}

}  // namespace

std::vector<ColumnRecord> column_records(const Features& features) {
  std::vector<ColumnRecord> records;
  for (const FeatureColumn& column : features.columns) {
    ColumnSummary summary{column.name, column.type, column.missing};
    if (column.type == ColumnType::number || column.type == ColumnType::date) {
      summary.mean = column.mean;
      summary.min = column.min;
      summary.max = column.max;
    } else {
      summary.distinct = column.distinct;
    }
    records.push_back(
        {summary, column.role == Role::ignored && column.name == features.id ? "id" : name_of(column.role)});
  }
  return records;
}

std::vector<GroupRecord> group_records(const Model& model) {
  std::vector<GroupRecord> records;
  for (size_t i = 0; i < model.groups.size(); ++i) {
    const size_t members = std::ranges::count_if(model.members_of(i), &MemberState::share);
    GroupRecord& record = records.emplace_back(GroupRecord{model.features.groups()[i], model.groups[i].rows, members});
    if (!model.groups[i].model) continue;
    for (const auto& [rows, evaluation] : model.groups[i].model->evaluations) record.metrics[rows] = evaluation.metrics;
  }
  return records;
}

std::string inspect_json(const Model& model) {
  const Features& features = model.features;
  Json json{{"rows", features.rows},
            {"task", name_of(features.task)},
            {"targets", features.target_names()},
            {"recipe", model.recipe},
            {"loss", features.loss_name()},
            {"seed", model.seed},
            {"complete", model.complete},
            {"engine", model.engine},
            {"devices", model.devices},
            {"scale", name_of(features.scale)},
            {"metrics", Json::object()},
            {"evaluations", Json::object()}};
  if (!model.engine_reason.empty()) json["engine_reason"] = model.engine_reason;
  if (features.arrangement) json["input_shape"] = features.arrangement->shape;
  for (const auto& [network, layers] : model.layers)
    json["networks"].push_back({{"network", network}, {"layers", layers}});
  if (features.task == Task::classification) {
    for (size_t i = 0; i < features.targets.size(); ++i) json["classes"][features.target(i).name] = features.classes(i);
    if (model.groups.empty()) json["temperature"] = model.temperature;
  }
  for (size_t i = 0; i < model.thresholds.size(); ++i) json["threshold"][features.target(i).name] = model.thresholds[i];
  if (features.threshold.chooses()) json["threshold_metric"] = name_of(features.threshold.metric);
  if (features.log_target()) json.update({{"log_target", true}, {"prediction", "median"}});
  if (!features.id.empty()) json["id"] = features.id;
  json["exact_coverage"] = model.conformal.scores.empty() ? Json() : Json(model.conformal.exact);
  for (const ColumnRecord& column : column_records(features))
    json["columns"].emplace_back(column_to_json(column.summary))["role"] = column.role;
  for (const auto& [rows, evaluation] : model.evaluations) {
    json["metrics"][rows] = evaluation.metrics;
    json["evaluations"][rows] = evaluation;
  }
  for (size_t i = 0; const GroupRecord& group : group_records(model))
    json["groups"].push_back(group_to_json(group, model.groups[i++].model.get()));
  if (const std::optional<Baselines> baselines = model.baselines()) json["baselines"] = baselines_to_json(*baselines);
  if (!model.leaderboard.trials.empty()) json.update(Json(model.leaderboard));

  // The members are joined on as text: as a tree, a large population would take more memory than its weights.
  std::string text = to_text(json);
  text.back() = ',';
  text += "\"members\":[";
  for (size_t i = 0; i < model.members.size(); ++i) {
    if (i > 0) text += ',';
    text += to_text(member_to_json(model.record(i)));
  }
  text += "]}";
  return text;
}

std::string detail::inspect_json(const Table& table) {
  Json json{{"rows", table.rows()}, {"columns", Json::array()}, {"guesses", Json::array()}};
  if (const std::vector<int64_t> shape = row_shape(table); !shape.empty()) json["input_shape"] = shape;
  for (const ColumnSummary& column : table.summary()) json["columns"].push_back(column_to_json(column));
  for (const Guess& guess : table.guesses()) {
    json["guesses"].push_back(
        {{"column", text_or_null(guess.column)}, {"text", guess.text}, {"flag", text_or_null(guess.flag)}});
  }
  return to_text(json);
}

}  // namespace manyfit
