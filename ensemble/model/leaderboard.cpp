// The record of a sweep, as JSON and as CSV.
#include <set>

#include "ensemble/model/model.hpp"
#include "ensemble/model/results_json.hpp"
#include "lib/io/csv/writer.hpp"

namespace manyfit {
namespace {

Json trial_to_json(const TrialRecord& trial, size_t rank) {
  Json json{{"rank", rank},
            {"trial", trial.trial},
            {"settings", settings_to_json(trial.settings)},
            {"first_id", trial.first_id},
            {"members", trial.members},
            {"status", to_string(trial.status)},
            {"epochs_trained", trial.epochs_trained},
            {"score", or_null(trial.score)},
            {"std", or_null(trial.std)},
            {"share", trial.share}};
  for (const Ancestor& ancestor : trial.lineage) {
    json["lineage"].push_back(
        {{"epoch", ancestor.epoch}, {"trial", ancestor.trial}, {"settings", settings_to_json(ancestor.settings)}});
  }
  return json;
}

TrialRecord trial_from_json(const Json& json) {
  TrialRecord trial{.trial = json.at("trial").get<int>(),
                    .settings = settings_from_json(json.at("settings")),
                    .first_id = json.at("first_id").get<int>(),
                    .members = json.at("members").get<int>(),
                    .status = parse_choice<Status>("a status", json.at("status").get<std::string>()),
                    .epochs_trained = json.at("epochs_trained").get<int>(),
                    .score = unless_null<double>(json.at("score")),
                    .std = unless_null<double>(json.at("std")),
                    .share = json.at("share").get<double>()};
  for (const Json& ancestor : json.value("lineage", Json::array())) {
    trial.lineage.push_back({ancestor.at("epoch").get<int>(), ancestor.at("trial").get<int>(),
                             settings_from_json(ancestor.at("settings"))});
  }
  return trial;
}

}  // namespace

void to_json(Json& json, const Leaderboard& leaderboard) {
  json = {{"search", leaderboard.search},
          {"metric", leaderboard.metric},
          {"keep", leaderboard.keep},
          {"scored_on", leaderboard.scored_on},
          {"winner_arguments", leaderboard.winner_arguments},
          {"trials", Json::array()}};
  for (size_t rank = 1; const TrialRecord& trial : leaderboard.trials)
    json["trials"].push_back(trial_to_json(trial, rank++));
}

void from_json(const Json& json, Leaderboard& leaderboard) {
  json.at("search").get_to(leaderboard.search);
  json.at("metric").get_to(leaderboard.metric);
  json.at("keep").get_to(leaderboard.keep);
  json.at("scored_on").get_to(leaderboard.scored_on);
  json.at("winner_arguments").get_to(leaderboard.winner_arguments);
  for (const Json& trial : json.at("trials")) leaderboard.trials.push_back(trial_from_json(trial));
}

std::string Leaderboard::to_json() const { return to_text(*this); }

std::string Leaderboard::to_csv() const {
  std::set<std::string> varied;
  for (const TrialRecord& trial : trials) {
    for (const auto& [name, value] : trial.settings) varied.insert(name);
  }
  CsvWriter csv;
  for (const char* name : {"rank", "trial"}) csv.add(name);
  for (const std::string& name : varied) csv.add(name);
  for (const char* name : {"score", "std", "status", "epochs_trained", "first_id", "members", "share"}) csv.add(name);
  csv.end_row();

  for (int rank = 1; const TrialRecord& trial : trials) {
    for (const int number : {rank++, trial.trial}) csv.add(std::to_string(number));
    for (const std::string& name : varied)
      csv.add(trial.settings.contains(name) ? to_string(trial.settings.at(name)) : "");
    for (const auto& figure : {trial.score, trial.std}) csv.add(figure.value_or(NAN));
    csv.add(to_string(trial.status));
    for (const int number : {trial.epochs_trained, trial.first_id, trial.members}) csv.add(std::to_string(number));
    csv.add(trial.share);
    csv.end_row();
  }
  return csv.text();
}

}  // namespace manyfit
