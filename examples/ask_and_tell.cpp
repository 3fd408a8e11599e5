// An optimizer of one's own proposes a batch of trials, and manyfit trains each batch at once. This one closes in
// on the learning rate; Optuna's ask and tell fit the same loop.
//
//     build/examples/ask_and_tell examples/data/houses.csv
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include <manyfit/manyfit.hpp>

namespace {

class RateSearch {
 public:
  std::vector<manyfit::Settings> ask() const {
    std::vector<manyfit::Settings> batch;
    for (int step = -2; step <= 2; ++step) batch.push_back({{"lr", centre_ * std::pow(spacing_, step)}});
    return batch;
  }

  /// Returns the best score.
  double tell(const std::vector<manyfit::TrialRecord>& trials) {
    const auto score = [](const manyfit::TrialRecord& trial) { return trial.score.value_or(INFINITY); };
    const manyfit::TrialRecord best = std::ranges::min(trials, {}, score);
    centre_ = std::get<double>(best.settings.at("lr"));
    spacing_ = std::sqrt(spacing_);
    return score(best);
  }

 private:
  double centre_ = 1e-6;
  double spacing_ = 10;
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw manyfit::InputError("Give a table of houses with a price.");
  manyfit::Study study(manyfit::read_table(argv[1]),
                       {.target = {"price"}, .hidden = {32}, .epochs = 20, .folds = 3, .test = 0.2});

  RateSearch search;
  std::vector<double> best;
  for (int round = 1; round <= 4; ++round) {
    best.push_back(search.tell(study.run(search.ask())));
    std::printf("round %d: the best RMSE over the folds is %.0f\n", round, best.back());
  }

  const manyfit::Ensemble model = study.finish();
  std::printf("the best rate is %s, and the chosen members' RMSE on untouched rows is %.0f\n",
              manyfit::to_string(model.leaderboard().trials[0].settings.at("lr")).c_str(),
              model.evaluations().at("test").metrics.rmse.value());
  return best.back() < best.front() ? EXIT_SUCCESS : EXIT_FAILURE;
} catch (const manyfit::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return EXIT_FAILURE;
}
