// Generated images, series and tokens whose truth is known, under the tuned recipe's own defaults.
#include "tests/known_answers/cases.hpp"

namespace manyfit::test {
namespace {

struct Example {
  Numbers x;
  double y;
};

Table table_of(size_t rows, Draws& draws, const std::function<Example(Draws&)>& example) {
  std::vector<float> x;
  Numbers y;
  for (size_t row = 0; row < rows; ++row) {
    const Example own = example(draws);
    x.insert(x.end(), own.x.begin(), own.x.end());
    y.push_back(own.y);
  }
  const size_t columns = x.size() / rows;
  Table table;
  table.add_matrix(std::move(x), columns);
  return table.add_column("y", y);
}

Numbers noise(size_t count, Draws& draws) {
  return column_of(count, [&](size_t /*place*/) { return draws.normal(); });
}

/// A faint bar of three pixels somewhere in a 6 by 6 image, which lies flat with this chance and stands otherwise.
auto bars(double chance) {
  return [chance](Draws& draws) {
    Example image{noise(36, draws), draws.flip(chance)};
    const auto corner = static_cast<size_t>(4 * draws.uniform()) * 6;
    const size_t first = corner + static_cast<size_t>(4 * draws.uniform());
    for (size_t i = 0; i < 3; ++i) image.x[first + i * (image.y == 1 ? 1 : 6)] += 6;
    return image;
  };
}

Options with_network(const std::string& network, std::vector<int64_t> shape) {
  return {.target = {"y"}, .input_shape = std::move(shape), .network = network, .folds = 4, .devices = "cpu"};
}

constexpr const char* kSmallConvolution = "conv(6,3) batchnorm relu maxpool(3)";

}  // namespace

TEST_CASE("a convolution finds a bar wherever it is, also from few rows") {
  const auto [rows, accuracy] = GENERATE(std::pair(300, 0.95), std::pair(41, 0.75));
  Draws draws(1);
  const Ensemble model = train(table_of(rows, draws, bars(0.5)), with_network(kSmallConvolution, {1, 6, 6}));
  CHECK(model.evaluate(table_of(500, draws, bars(0.5))).metrics.accuracy > accuracy);
}

TEST_CASE("a rare class of images is found, and gets its own rate") {
  Draws draws(2);
  const Ensemble model = train(table_of(800, draws, bars(0.03)), with_network(kSmallConvolution, {1, 6, 6}));
  const Table unseen = table_of(3000, draws, bars(0.03));
  const Numbers probabilities = model.predict(unseen).mean;
  const double rate = average(column_of(3000, [&](size_t row) { return probabilities[2 * row + 1]; }));
  CHECK(rate == Approx(average(unseen.numbers("y"))).margin(0.012));
  CHECK(model.evaluate(unseen).metrics.auc > 0.97);
}

TEST_CASE("a recurrent network reaches the noise of a series, and its intervals cover") {
  constexpr double kNoise = 0.3;
  // The target is a fading sum of the first feature. The second is in other units, and says nothing.
  const auto series = [](Draws& draws) {
    Example own{noise(16, draws), 0};
    for (size_t step = 0; step < 8; ++step) {
      own.y = 0.7 * own.y + own.x[2 * step];
      own.x[2 * step + 1] = 5000 + 1000 * own.x[2 * step + 1];
    }
    own.y += 50 + kNoise * draws.normal();
    return own;
  };
  Draws draws(3);
  const Ensemble model = train(table_of(400, draws, series),
                               with_network(GENERATE(as<std::string>{}, "gru(8) last", "lstm(8) last"), {8, 2}));
  const Metrics metrics = model.evaluate(table_of(2000, draws, series)).metrics;
  CHECK(metrics.rmse < 1.25 * kNoise);
  CHECK(metrics.coverage.value() == Approx(0.9).margin(0.05));
}

TEST_CASE("attention tells which of two tokens comes first") {
  const auto tokens = [](Draws& draws) {
    Example own{column_of(6, [&](size_t /*place*/) { return 2 + std::floor(4 * draws.uniform()); }), 0};
    const auto one = static_cast<size_t>(6 * draws.uniform());
    const size_t other = (one + 1 + static_cast<size_t>(5 * draws.uniform())) % 6;
    own.x[one] = 0;
    own.x[other] = 1;
    own.y = one < other ? 1 : 0;
    return own;
  };
  Draws draws(4);
  const Ensemble model = train(table_of(500, draws, tokens), with_network("embed(6,8) transformer(2,16) mean", {}));
  CHECK(model.evaluate(table_of(500, draws, tokens)).metrics.accuracy > 0.95);
}

TEST_CASE("smoothed labels still give true probabilities, and a rare class is not smoothed") {
  const double handicap = GENERATE(0.0, 5.0);
  Numbers best_losses;
  // The logits of three classes are 0 and the sums of two channels.
  const auto example = [&](Draws& draws) {
    const Numbers x = noise(6, draws);
    const Numbers odds{1, std::exp(x[0] + x[1] + x[2]), std::exp(x[3] + x[4] + x[5] - handicap)};
    const double total = odds[0] + odds[1] + odds[2];
    const double draw = total * draws.uniform();
    const size_t label = (draw > odds[0] ? 1 : 0) + (draw > odds[0] + odds[1] ? 1 : 0);
    best_losses.push_back(std::log(total / odds[label]));
    return Example{x, static_cast<double>(label)};
  };
  Draws draws(5);
  const Ensemble model = train(table_of(1500, draws, example), with_network("conv(8,3) relu", {2, 3}));
  CHECK(model.options().label_smoothing == (handicap == 0 ? 0.1 : 0));
  best_losses.clear();
  const Metrics metrics = model.evaluate(table_of(5000, draws, example)).metrics;
  CHECK(metrics.log_loss.value() < average(best_losses) + 0.02);
  CHECK(metrics.ece.value() < 0.035);
}

TEST_CASE("a network that can learn noise by heart is not scored as if it had learned") {
  const bool classes = GENERATE(false, true);
  const auto nothing = [classes](Draws& draws) {
    return Example{noise(16, draws), classes ? draws.flip(0.5) : draws.normal()};
  };
  Numbers scores;
  Numbers coverages;
  for (uint64_t seed = 0; seed < 8; ++seed) {
    Draws draws(seed);
    Options options = with_network("conv(4,3) batchnorm relu", {1, 4, 4});
    options.epochs = 30;
    const Ensemble model = train(table_of(80, draws, nothing), options);
    const Metrics& reported = model.evaluations().at("valid").metrics;
    scores.push_back((classes ? reported.auc : reported.r2).value());
    coverages.push_back(model.evaluate(table_of(300, draws, nothing)).metrics.coverage.value());
  }
  CHECK(average(scores) < (classes ? 0.57 : 0));
  CHECK(average(coverages) > 0.86);
}

}  // namespace manyfit::test
