// How much is luck? Two hidden units are enough to express XOR, yet whether training finds the answer depends on the
// initial weights. One call trains 100 seeds, so the question takes no longer to answer than to ask.
#include <cstdio>
#include <cstdlib>
#include <vector>

#include <manyfit/manyfit.hpp>

namespace {

constexpr int kSeeds = 100;

int seeds_that_solve(const manyfit::Table& table, int width) {
  const auto model = manyfit::train(
      table, {.target = {"xor"}, .members = kSeeds, .recipe = "plain", .hidden = {width}, .lr = 0.03, .epochs = 500});
  int solved = 0;
  for (const auto& [id, metrics] : model.evaluate(table).members) solved += metrics.accuracy == 1.0 ? 1 : 0;
  return solved;
}

}  // namespace

int main() {
  manyfit::Table table;
  table.add_column("a", std::vector<double>{0, 0, 1, 1});
  table.add_column("b", std::vector<double>{0, 1, 0, 1});
  table.add_column("xor", std::vector<double>{0, 1, 1, 0});

  std::vector<int> solved;
  for (const int width : {2, 3, 4, 8, 16}) {
    solved.push_back(seeds_that_solve(table, width));
    std::printf("%2d hidden units: %3d of %d seeds learn XOR\n", width, solved.back(), kSeeds);
  }
  const bool width_helps = solved.front() > 0 && solved.front() < solved.back();
  return width_helps ? EXIT_SUCCESS : EXIT_FAILURE;
}
