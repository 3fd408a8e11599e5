#include <algorithm>
#include <set>

#include "ensemble/search/selection.hpp"
#include "tests/ensemble/tables.hpp"

namespace manyfit::test {
namespace {

Options sweeping(std::vector<Vary> vary, const char* search = "grid") {
  Options options = quick();
  options.members.reset();
  options.vary = std::move(vary);
  options.search = search;
  return options;
}

const TrialRecord& trial_of(const Ensemble& model, int number) {
  return *std::ranges::find(model.leaderboard().trials, number, &TrialRecord::trial);
}

/// The options of a `train` command.
Options from_arguments(const std::vector<std::string>& arguments) {
  Options options;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string name = arguments[i].substr(2);
    const bool has_value = i + 1 < arguments.size() && !arguments[i + 1].starts_with("--");
    options.set(name, has_value ? arguments[++i] : "true");
  }
  return options;
}

}  // namespace

TEST_CASE("a member of a sweep is the same member trained alone, whatever varies") {
  const Table table = make_table(90);
  Options options = sweeping({{"lr", "log:1e-3:3e-2"},
                              {"weight-decay", "0:0.1"},
                              {"beta1", "0.5:0.9"},
                              {"beta2", "0.9/0.99"},
                              {"dropout", "0:0.3"},
                              {"schedule", "cosine/one-cycle"},
                              {"optimizer", "sgd/adamw"},
                              {"activation", "relu/silu"},
                              {"batch_size", "5:70"},
                              {"width", "3:20"},
                              {"depth", "0:3"}},
                             GENERATE("random", "halving"));
  options.epochs = 9;
  options.trials = 10;
  options.folds = 2;
  options.patience = GENERATE(0, 3);
  options.keep = "all";
  const Ensemble model = reloaded(sweep(table, options));
  REQUIRE(model.members() == 20);

  int compared = 0;
  for (int id = 0; id < 20; ++id) {
    const MemberRecord member = model.member(id);
    CHECK(member.trial == id / 2);
    if (member.status == Status::pruned) continue;
    Options alone = quick();
    alone.folds = 2;
    for (const auto& [name, value] : member.settings) alone.set(name, to_string(value));
    CHECK(weights_of(model, id) == trained_alone(table, alone, id));
    ++compared;
  }
  CHECK(compared == (options.search == "random" ? 20 : 4));
}

TEST_CASE("a grid runs in the order given, and ranks by the mean over folds and seeds") {
  const Table table = make_table(90);
  Options options = sweeping({{"lr", "0/0.001/0.01"}, {"hidden", "4/8,8"}});
  options.first_id = 7;
  options.members = 2;
  options.folds = 3;
  options.metric = "mae";
  options.keep = "best";
  const Ensemble model = sweep(table, options);
  const Leaderboard& board = model.leaderboard();
  REQUIRE(board.trials.size() == 6);
  CHECK(trial_of(model, 3).settings == Settings{{"lr", 0.001}, {"hidden", Widths{8, 8}}});
  CHECK(trial_of(model, 3).first_id == 7 + 18);
  CHECK(std::ranges::is_sorted(board.trials, {}, &TrialRecord::score));
  CHECK(board.trials[0].settings.at("lr") == Setting(0.01));
  CHECK(board.trials[0].share == Approx(1));
  CHECK(model.evaluations().at("valid").used_for_selection);
  CHECK(reloaded(model).to_json() == model.to_json());

  const Ensemble again = train(table, from_arguments(board.winner_arguments));
  CHECK(again.predict(table).mean == model.predict(table).mean);
  const Distribution mae = again.evaluations().at("valid").over_members.at("mae");
  CHECK(board.trials[0].score.value() == Approx(mae.mean));
  CHECK(board.trials[0].std.value() == Approx(mae.std));
}

TEST_CASE("every search repeats for a seed, whatever the threads and the waves") {
  const Table table = make_table(60);
  Options options =
      classifying(sweeping({{"lr", "log:1e-3:1e-1"}, {"width", "4/6"}}, GENERATE("random", "halving", "pbt")));
  options.trials = 9;
  options.epochs = 9;
  options.metric = GENERATE("log_loss", "accuracy");
  const std::string first = sweep(table, options).to_json();
  options.threads = 3;
  options.memory_limit = 3e-6;
  CHECK(sweep(table, options).to_json() == first);
  options.seed = 1;
  CHECK(sweep(table, options).to_json() != first);
}

TEST_CASE("a memory limit that is too low is refused for the largest shape") {
  const auto refusal = [](const std::string& widths) {
    Options options = classifying(sweeping({{"width", widths}}, "grid"));
    options.memory_limit = 1e-9;
    try {
      sweep(make_table(60), options);
    } catch (const InputError& error) {
      return std::string(error.what());
    }
    return std::string();
  };
  CHECK_THAT(refusal("4/200/50"), mentions("Raise the limit"));
  CHECK(refusal("4/200/50") == refusal("200/8"));
  CHECK(refusal("4/200/50") != refusal("4/50"));
}

TEST_CASE("a trial that diverges never wins") {
  Options options = sweeping({{"lr", "1e6/0.02/0.0001"}}, GENERATE("grid", "halving", "pbt"));
  options.optimizer = "sgd";
  options.epochs = 6;
  options.keep = "best";
  const Ensemble model = sweep(make_table(100), options);
  const std::vector<TrialRecord>& trials = model.leaderboard().trials;
  if (options.search == "pbt") {
    CHECK(trials[0].lineage[0].trial == 1);
    CHECK(trial_of(model, 0).lineage[0].trial == 1);
  } else {
    CHECK(trials[0].trial == 1);
    CHECK(trials[2].trial == 0);
    CHECK(trials[2].status == Status::diverged);
    CHECK_FALSE(trials[2].score);
  }
}

TEST_CASE("halving cuts the worse trials short") {
  Options options = sweeping({{"lr", "log:1e-5:1e-2:9"}}, "halving");
  options.epochs = 18;
  const Ensemble model = sweep(make_table(100), options);
  std::vector<int> epochs;
  for (const TrialRecord& trial : model.leaderboard().trials) epochs.push_back(trial.epochs_trained);
  CHECK(epochs == std::vector{18, 6, 6, 2, 2, 2, 2, 2, 2});
  CHECK(model.leaderboard().trials[0].trial == 8);
  CHECK(model.member(0).status == Status::pruned);
  CHECK(weights_of(model, 0).empty());
}

TEST_CASE("a copy keeps its mutation, its parent's shape and its own fold") {
  Options options = sweeping({}, "pbt");
  options.folds = 2;
  options.epochs = 6;
  Trials trials(make_table(60), options, {});
  const auto both = trials.add({{{"lr", 0.01}, {"width", 5}}, {{"lr", 0.02}, {"width", 9}}}, 1);
  const std::vector<MemberState>& members = trials.run().model().members;
  trials.train(both, 1.0 / 3);
  const std::vector<MemberState> copied = members;

  trials.inherit(1, 0, {{"lr", 0.0}, {"width", 5}});
  trials.train(both, 2.0 / 3);
  trials.train(both, 1);  // parked and resumed once more
  for (const size_t fold : {0, 1}) {
    CHECK(members[2 + fold].epochs == 6);
    CHECK(members[2 + fold].weights == copied[fold].weights);
    CHECK(members[fold].weights != copied[fold].weights);
  }
  REQUIRE(trials[1].lineage.size() == 2);
  CHECK(trials[1].lineage[0].trial == 0);
  CHECK(trials[1].lineage[1].epoch == 2);
}

TEST_CASE("population-based training climbs out of a poor start") {
  const Table table = make_table(100);
  Options options = sweeping({{"lr", "log:1e-5:3e-2"}, {"batch_size", "8/16"}}, "pbt");
  options.trials = 8;
  options.epochs = 20;
  const double worst_with_copies = sweep(table, options).leaderboard().trials.back().score.value();
  options.search = "random";
  CHECK(worst_with_copies < sweep(table, options).leaderboard().trials[4].score.value());
}

TEST_CASE("greedy selection picks with replacement what cancels out") {
  const std::vector<std::vector<float>> candidates{{1, 1}, {-2, -2}, {9, -9}};
  CHECK(greedy_picks(candidates, [](std::span<const double> mean) {
          return Badness(std::hypot(mean[0], mean[1]), 0);
        }) == std::vector{2, 1, 0});
}

TEST_CASE("the greedy ensemble is no worse than the best trial, and the file holds only its weights") {
  const Table table = make_table(120, 1, 0.5);
  Options options = sweeping({{"lr", "log:1e-4:1e-1"}}, "random");
  options.trials = 12;
  options.folds = 3;
  options.test = 0.2;
  const Ensemble greedy = reloaded(sweep(table, options));
  options.keep = "best";
  CHECK(greedy.evaluations().at("valid").metrics.rmse <= sweep(table, options).evaluations().at("valid").metrics.rmse);
  CHECK_FALSE(greedy.evaluations().at("test").used_for_selection);
  CHECK(greedy.leaderboard().trials.size() == 12);
  CHECK(greedy.leaderboard().trials.back().share == 0);
  for (int id = 0; id < 36; ++id) {
    CHECK(greedy.member(id).share == greedy.member(id / 3 * 3).share);
    CHECK(weights_of(greedy, id).empty() == (greedy.member(id).share == 0));
  }
}

TEST_CASE("a study in batches equals the sweep of the same trials") {
  const Table table = make_table(60);
  Options options = sweeping({{"lr", "log:1e-3:1e-1"}, {"depth", "1:2"}}, "random");
  options.trials = 7;
  const Ensemble whole = sweep(table, options);
  options.search.reset();
  options.trials.reset();
  Study study(table, options);
  study.run(study.ask(3));
  CHECK_THROWS_WITH(study.run({{{"lr", 0.1}}, {{"lr", -1}}}), mentions("⟦lr⟧"));
  const std::vector<TrialRecord> told = study.run(study.ask(4));
  CHECK(told[1].score == trial_of(whole, 4).score);
  CHECK(study.finish().predict(table).mean == whole.predict(table).mean);
  CHECK_THROWS_WITH(study.finish(), mentions("finished"));
}

TEST_CASE("a stop ends any search with the best so far") {
  Options options = sweeping({{"lr", "0/0.001/0.01"}}, GENERATE("grid", "halving", "pbt"));
  options.epochs = 1'000'000'000;
  int asked = 0;
  const Ensemble model = sweep(make_table(50), options, {.should_stop = [&] { return ++asked > 20; }});
  CHECK(model.leaderboard().trials.front().status == Status::stopped);
  CHECK(model.leaderboard().trials.back().trial == 0);
}

TEST_CASE("the first points of the sequence fill every stretch of a range") {
  const std::vector<Vary> varied{{"dropout", "0:0.8"}, {"width", "1:9"}};
  const Space space(varied, GENERATE(0, 1));
  std::set<int> eighths;
  std::set<Setting> widths;
  for (size_t i = 0; i < 9; ++i) {
    if (i < 8) eighths.insert(static_cast<int>(10 * std::get<double>(space.sample(i).at("dropout"))));
    widths.insert(space.sample(i).at("width"));
  }
  CHECK(eighths.size() == 8);
  CHECK(widths.size() == 9);
}

TEST_CASE("a sweep that varies less than it seems says so") {
  Listener listener;
  sweep(make_table(20), sweeping({{"momentum", "0.1/0.9"}, {"hidden", "16,32"}}), listener.callbacks);
  CHECK_THAT(listener.heard, mentions("momentum varies, but has no effect") && mentions("⟦hidden⟧ is not used"));
  sweep(make_table(20), sweeping({{"hidden", "16,32"}}), listener.callbacks);
  CHECK_THAT(listener.heard, mentions("one trial"));
}

TEST_CASE("a search that cannot work is refused before any training") {
  const auto refuses = [](const Options& options, const std::string& words) {
    const Callbacks never{.should_stop = []() -> bool { throw std::logic_error("training began"); }};
    CHECK_THROWS_WITH(sweep(make_table(20), options, never), mentions(words));
  };
  refuses(sweeping({{"dropuot", "0/0.1"}}), "Did you mean 'dropout'?");
  refuses(sweeping({{"lr", "0.1:0.01"}}, "random"), "is empty");
  refuses(sweeping({{"lr", "log:0:1"}}, "random"), "above 0");
  refuses(sweeping({{"lr", "0:1"}}), "A grid needs lists");
  refuses(sweeping({{"lr", ""}}), "no values");
  refuses(sweeping({{"dropout", "0/1.5"}}), "below 1");
  refuses(sweeping({{"activation", "relu:tanh"}}), "has no range");
  refuses(sweeping({{"lr", "0:1:1000"}, {"dropout", "0:0.5:1000"}, {"clip", "1/2/3"}}), "3000000 points");
  refuses(sweeping({{"width", "4/8"}}, "pbt"), "can change during training");
  refuses(sweeping({{"width", "4/1000000"}, {"depth", "3"}}), "is free");
  Options options = sweeping({{"lr", "0/0.1"}});
  CHECK_THROWS_WITH(train(make_table(20), options), mentions("for sweep"));
  options.metric = "auc";
  refuses(options, "choose rmse, mae, r2, nll, crps or ece");
}

}  // namespace manyfit::test
