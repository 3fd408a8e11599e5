#include "ensemble/prediction/metrics.hpp"

#include <numbers>

#include "tests/ensemble/tables.hpp"
#include "tests/support/features.hpp"

namespace manyfit::test {

namespace {

/// The scores of these probabilities of the second class.
Metrics scores_of_two_classes(const std::vector<double>& second, const std::vector<float>& labels,
                              std::vector<float> weights = {}) {
  const Features features = fit_features(make_table(20), {.target = {"shade"}});
  std::vector<double> values;
  for (const double probability : second) values.insert(values.end(), {1 - probability, probability, 0});
  weights.resize(labels.size(), 1);
  Truth truth;
  truth.rows = labels.size();
  truth.targets = 1;
  truth.values = labels;
  truth.weights = weights;
  return score(features, {Head(features), values}, truth);
}

}  // namespace

TEST_CASE("the area under the curve counts ties as half, and needs both classes") {
  const std::vector<double> second{0.1, 0.4, 0.4, 0.8};
  CHECK(scores_of_two_classes(second, {0, 0, 1, 1}).auc == 0.875);
  CHECK(scores_of_two_classes(second, {0, 0, 1, 1}, {1, 3}).auc == 0.8125);
  CHECK_FALSE(scores_of_two_classes(second, {1, 1, 1, 1}).auc);
}

TEST_CASE("average precision takes tied rows together, and f1 is that of the second class") {
  const std::vector<double> second{0.1, 0.4, 0.4, 0.8};
  const Metrics scores = scores_of_two_classes(second, {0, 0, 1, 1}, {1, 3});
  CHECK(scores.average_precision.value() == Approx((1 + 2.0 / 5) / 2));
  CHECK(scores.f1.value() == Approx(2.0 / 3));
  CHECK(scores.balanced_accuracy == 0.75);

  const Metrics without_second = scores_of_two_classes({0.1, 0.4}, {0, 0});
  CHECK_FALSE(without_second.average_precision);
  CHECK_FALSE(without_second.f1);
  CHECK(without_second.balanced_accuracy == 1);
  CHECK(scores_of_two_classes({0.1, 0.6}, {0, 0}).f1 == 0);
}

TEST_CASE("calibration error is the gap between confidence and accuracy in each bin") {
  CHECK(scores_of_two_classes({0.25, 0.25, 0.75, 0}, {0, 1, 0, 0}).ece.value() == Approx((2.25 - 1) / 4));
}

TEST_CASE("calibration error shows a rare class whose misses cancel") {
  std::vector<double> second(2000, 0.0125);
  std::fill(second.begin() + 1000, second.end(), 0.0385);
  std::vector<float> labels(2000);
  std::fill(labels.begin() + 999, labels.begin() + 1050, 1);  // rates of 0.1% and 5%
  CHECK(scores_of_two_classes(second, labels).ece.value() == Approx(0.0115));
}

TEST_CASE("regression scores follow from the predictions") {
  const Table table = make_table(3000, 2);
  const Ensemble model = train(make_table(100), quick());
  const Prediction prediction = model.predict(table);
  const std::vector<double> y = table.numbers("y");
  double mean = 0;
  for (const double value : y) mean += value / 3000;
  double squared = 0;
  double absolute = 0;
  double variance = 0;
  double nll = 0;
  for (size_t row = 0; row < y.size(); ++row) {
    const double error = prediction.mean[row] - y[row];
    const double spread = prediction.std[row];
    squared += error * error / 3000;
    absolute += std::abs(error) / 3000;
    variance += (y[row] - mean) * (y[row] - mean) / 3000;
    nll += (std::log(spread * std::sqrt(2 * std::numbers::pi)) + error * error / (2 * spread * spread)) / 3000;
  }
  const Evaluation scores = model.evaluate(table);
  CHECK(scores.metrics.rmse.value() == Approx(std::sqrt(squared)));
  CHECK(scores.metrics.mae.value() == Approx(absolute));
  CHECK(scores.metrics.r2.value() == Approx(1 - squared / variance));
  CHECK(scores.metrics.nll.value() == Approx(nll));
  CHECK(scores.metrics.rmse < scores.mean_member.rmse);
}

TEST_CASE("a seed study gives the members' distribution, and the error of ensembles of each size") {
  const Table table = make_table(2500, 2);
  Options options = quick();
  const auto scores_of = [&](int first, int members) {
    options.first_id = first;
    options.members = members;
    return train(make_table(100), options).evaluate(table);
  };
  const Evaluation all = scores_of(0, 5);
  std::vector<double> each;
  each.reserve(all.members.size());
  for (const auto& [id, metrics] : all.members) each.push_back(metrics.rmse.value());
  std::ranges::sort(each);
  const Distribution rmse = all.over_members.at("rmse");
  CHECK(std::vector{rmse.min, rmse.lower_quartile, rmse.median, rmse.upper_quartile, rmse.max} == each);
  CHECK(distribution_of({1, 2, 6}).std == Approx(std::sqrt(7)));

  REQUIRE(all.by_size.size() == 3);
  CHECK(all.by_size.at(1).rmse == rmse.mean);
  CHECK(all.by_size.at(2).rmse.value() == Approx((*scores_of(0, 2).metrics.rmse + *scores_of(2, 2).metrics.rmse) / 2));
  CHECK(all.by_size.at(4).rmse.value() == Approx(*scores_of(0, 4).metrics.rmse));
}

TEST_CASE("class scores follow from the predictions") {
  const Table table = make_table(200, 2);
  const Ensemble model = train(make_table(100), classifying(quick()));
  const Prediction prediction = model.predict(table);
  REQUIRE(prediction.outputs == std::vector<std::string>{"left", "middle", "right"});
  const std::vector<std::string> side = table.strings("side");
  double accuracy = 0;
  double log_loss = 0;
  for (size_t row = 0; row < side.size(); ++row) {
    const double* own = &prediction.mean[3 * row];
    CHECK(own[0] + own[1] + own[2] == Approx(1));
    accuracy += prediction.outputs[prediction.label[row]] == side[row] ? 1.0 / 200 : 0;
    log_loss -= std::log(own[side[row] == "left" ? 0 : side[row] == "middle" ? 1 : 2]) / 200;
  }
  const Metrics scores = model.evaluate(table).metrics;
  CHECK(scores.accuracy.value() == Approx(accuracy));
  CHECK(scores.log_loss.value() == Approx(log_loss));
}

}  // namespace manyfit::test
