// Table 1 of Lakshminarayanan, Pritzel and Blundell 2017, "Simple and scalable predictive uncertainty estimation using
// deep ensembles". The paper trains 5 networks on each of 20 splits of a set; here those 100 are one call.
//
//     build/examples/deep_ensembles FOLDER
//
// FOLDER/NAME/data.csv has a set, with its target last. Each line of FOLDER/NAME/test_rows.txt lists the test rows of
// one split of Hernández-Lobato and Adams 2015, from 0.
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <numbers>
#include <set>
#include <sstream>

#include <manyfit/manyfit.hpp>

namespace {

constexpr int kEnsemble = 5;

struct Scores {
  double rmse = 0;
  double nll = 0;
};

const std::pair<const char*, Scores> kPaper[]{{"concrete", {6.03, 3.06}},         {"energy", {2.09, 1.38}},
                                              {"kin8nm", {0.09, -1.20}},          {"power-plant", {4.11, 2.79}},
                                              {"wine-quality-red", {0.64, 0.94}}, {"yacht", {1.58, 1.18}}};

/// The test rows go in as validation rows, which choose nothing without a patience.
std::vector<manyfit::RowSet> read_splits(const std::filesystem::path& path, size_t rows) {
  std::vector<manyfit::RowSet> splits;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    std::istringstream words(line);
    const std::set<size_t> test(std::istream_iterator<size_t>(words), {});
    manyfit::RowSet& split = splits.emplace_back();
    for (size_t row = 0; row < rows; ++row) (test.contains(row) ? split.valid : split.train).push_back(row);
  }
  if (splits.empty()) throw manyfit::InputError("There are no splits in " + path.string() + ".");
  return splits;
}

/// Members take the splits in turn. Those of one split make one Gaussian, with their mixture's mean and variance.
Scores score(const manyfit::Prediction& all, const std::vector<double>& y, const std::vector<manyfit::RowSet>& splits,
             size_t split) {
  Scores sums;
  for (const size_t row : splits[split].valid) {
    double count = 0;
    double mean = 0;
    double mean_square = 0;
    for (size_t member = 0; member < all.member_ids.size(); ++member) {
      if (all.member_ids[member] % splits.size() != split) continue;
      const size_t cell = member * all.rows + row;
      ++count;
      mean += (all.per_member[cell] - mean) / count;
      mean_square += (std::pow(all.per_member[cell], 2) + std::pow(all.per_member_std[cell], 2) - mean_square) / count;
    }
    const double variance = mean_square - mean * mean;
    sums.rmse += std::pow(y[row] - mean, 2);
    sums.nll += (std::log(2 * std::numbers::pi * variance) + std::pow(y[row] - mean, 2) / variance) / 2;
  }
  const auto rows = static_cast<double>(splits[split].valid.size());
  return {std::sqrt(sums.rmse / rows), sums.nll / rows};
}

Scores run_protocol(const std::filesystem::path& folder, double lr) {
  const manyfit::Table table = manyfit::read_table(folder / "data.csv");
  const std::string target = table.names().back();
  const auto splits = read_splits(folder / "test_rows.txt", table.rows());
  const auto model = manyfit::train(table, {.target = {target},
                                            .members = kEnsemble * splits.size(),
                                            .recipe = "plain",
                                            .hidden = {50},
                                            .loss = "gaussian",
                                            .lr = lr,
                                            .batch_size = 100,
                                            .epochs = 40,
                                            .row_sets = splits});
  const manyfit::Prediction all = model.predict(table, {.per_member = true});
  Scores mean;
  for (size_t split = 0; split < splits.size(); ++split) {
    const Scores own = score(all, table.numbers(target), splits, split);
    mean.rmse += own.rmse / static_cast<double>(splits.size());
    mean.nll += own.nll / static_cast<double>(splits.size());
  }
  return mean;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw manyfit::InputError("Give the folder that has the sets.");
  // At the paper's rate some members never settle, and one of them is enough to spoil a mixture.
  std::printf("%-17s %-16s %-16s %s\n", "RMSE and NLL", "in the paper", "at its rate 0.1", "at 0.01");
  bool agrees = true;
  for (const auto& [name, paper] : kPaper) {
    const Scores fast = run_protocol(std::filesystem::path(argv[1]) / name, 0.1);
    const Scores slow = run_protocol(std::filesystem::path(argv[1]) / name, 0.01);
    std::printf("%-17s %5.2f %6.2f     %5.2f %6.2f     %5.2f %6.2f\n", name, paper.rmse, paper.nll, fast.rmse, fast.nll,
                slow.rmse, slow.nll);
    agrees &= slow.nll < paper.nll + 0.7;
  }
  return agrees ? EXIT_SUCCESS : EXIT_FAILURE;
} catch (const manyfit::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return EXIT_FAILURE;
}
