// Without a feature, each member of the plain recipe must find the constant that minimises its loss on its own rows.
#include "ensemble/tabular/prepared_table.hpp"
#include "tests/known_answers/cases.hpp"

namespace manyfit::test {
namespace {

/// Where the weighted sum of `pull(constant - y)`, which rises, crosses zero.
double root_of(const std::function<double(double)>& pull, const Numbers& y, const Numbers& weights) {
  double low = 0;
  double high = 100;
  for (int step = 0; step < 40; ++step) {
    const double middle = (low + high) / 2;
    double sum = 0;
    for (size_t i = 0; i < y.size(); ++i) sum += weights[i] * pull(middle - y[i]);
    (sum < 0 ? low : high) = middle;
  }
  return low;
}

/// The constants between which the loss is flat, or nearly so.
std::pair<double, double> optimum_of(const std::string& loss, const Numbers& y, const Numbers& weights) {
  const auto quantile = [&](double level) {
    return root_of([&](double error) { return (error > 0 ? 1 : 0) - level; }, y, weights);
  };
  if (loss == "mae") return {quantile(0.48), quantile(0.52)};
  if (loss == "quantile") return {quantile(0.78), quantile(0.82)};
  const double best =
      root_of([&](double error) { return loss == "huber" ? std::clamp(error, -1.0, 1.0) : error; }, y, weights);
  return {best, best};
}

}  // namespace

TEST_CASE("each member finds its loss's constant, in small batches, with and without weights") {
  constexpr size_t kRows = 240;
  const std::string loss = GENERATE(from_range(kLosses));
  std::vector<std::string> kinds = kValidations;
  kinds.emplace_back("none");
  const std::string kind = GENERATE_COPY(from_range(kinds));
  const bool weighted = GENERATE(false, true);
  CAPTURE(loss, kind, weighted);

  // The rare heavy rows have the high targets, so that a batch's own weight would mislead.
  Numbers y;
  Numbers weights;
  Draws draws(1);
  const auto make = [&] {
    Table table = table_with(Numbers(kRows, 1));
    for (size_t row = 0; row < kRows; ++row) {
      const double heavy = draws.flip(0.1);
      y.push_back(has_classes(loss) ? draws.flip(0.1 + 0.8 * heavy) : 0.2 + draws.exponential() + 2 * heavy);
      weights.push_back(weighted ? 1 + 9 * heavy : 1);
    }
    table.add_column("y", Numbers(y.end() - kRows, y.end()));
    if (weighted) table.add_column("w", Numbers(weights.end() - kRows, weights.end()));
    return table;
  };
  Table table = make();
  Options options{.target = {"y"},
                  .scale = "none",
                  .recipe = "plain",
                  .hidden = {Widths{}},
                  .loss = loss,
                  .lr = 0.02,
                  .schedule = "cosine",
                  .batch_size = 4,
                  .epochs = 150};
  if (weighted) options.weight = "w";
  if (loss == "quantile") options.quantiles = {0.8};
  validate_by(kind, table, options, make);

  const PreparedTable prepared(table, options, {});
  for (int id = 0; id < 4; ++id) {
    options.first_id = id;
    options.members = 1;
    const Prediction prediction = train(table, options).predict(table_with({1}));
    const double found = loss == "quantile" ? prediction.quantiles.back() : prediction.mean.back();
    Numbers own_y;
    Numbers own_weights;
    for (const auto rows = prepared.data().rows_of(id, kind == "refit"); const uint32_t row : rows->train) {
      own_y.push_back(y[row]);
      own_weights.push_back(weights[row]);
    }
    const auto [low, high] = optimum_of(loss, own_y, own_weights);
    CHECK(found > 0.96 * low);
    CHECK(found < 1.04 * high);
  }
}

}  // namespace manyfit::test
