#include <algorithm>

#include "ensemble/training/loop/curve_plan.hpp"
#include "tests/ensemble/tables.hpp"

namespace manyfit::test {
namespace {

std::vector<int> epochs_of(const MemberRecord& member) {
  std::vector<int> epochs(member.curve.size());
  std::ranges::transform(member.curve, epochs.begin(), &CurvePoint::epoch);
  return epochs;
}

}  // namespace

TEST_CASE("a curve's point has the losses of a run that ends at its epoch") {
  const Table table = make_table(400);
  Options options = quick();
  options.members = 1;
  options.valid = 0.2;
  options.epochs = 37;
  options.patience = GENERATE(0, 37);
  const MemberRecord member = reloaded(train(table, options)).member(0);
  REQUIRE(member.curve.size() == 35);
  CHECK(member.curve[32].epoch == 34);
  CHECK(member.curve[34].epoch == 37);

  options.patience = 0;
  for (const CurvePoint& point : {member.curve[3], member.curve[33], member.curve[34]}) {
    options.epochs = point.epoch;
    const MemberRecord shorter = train(table, options).member(0);
    CHECK(point.train_loss == static_cast<float>(shorter.train_loss.value()));
    // A watched member sums each half of its validation rows apart, which rounds differently.
    CHECK(point.valid_loss.value() == Approx(shorter.valid_loss.value()).epsilon(1e-6));
  }
}

TEST_CASE("a member that nothing else would stop has fewer points, where stopping would cost time") {
  Options options = quick();
  options.epochs = 21;
  const MemberRecord member = train(make_table(60), options).member(0);
  CHECK(epochs_of(member) == std::vector{1, 2, 4, 8, 16, 21});
  CHECK(!member.curve.back().valid_loss);

  options.epochs = 0;
  CHECK(reloaded(train(make_table(60), options)).member(0).curve.empty());
}

TEST_CASE("the longest run has a curve that a file takes") {
  const CurvePlan plan(1000, 100, true);
  size_t points = 1;  // the last epoch
  for (int64_t epoch = 1; epoch <= INT32_MAX; epoch = plan.next_after(static_cast<int>(epoch))) ++points;
  CHECK(points == 448);
  CHECK(points <= LearningCurve::kMostPoints);
}

TEST_CASE("a pause leaves no trace in a curve") {
  const Table table = make_table(200);
  Options options = quick();
  options.members = 1;
  options.valid = 0.2;
  options.epochs = 45;
  options.patience = GENERATE(0, 45);
  const MemberRecord unbroken = train(table, options).member(0);

  SECTION("in a run that is extended") {
    const TemporaryFile checkpoint("curve.checkpoint");
    options.checkpoint = checkpoint.path;
    options.resume = true;
    for (const int epochs : {3, 6, 35}) {
      options.epochs = epochs;
      CHECK(train(table, options).member(0).curve.back().epoch == epochs);
    }
    options.epochs = 45;
    CHECK(train(table, options).member(0).curve == unbroken.curve);
  }
  SECTION("in halving") {
    options.vary = {{"lr", "0.01/1e-6/1e-7"}};
    options.search = "halving";
    const Ensemble model = sweep(table, options);
    CHECK(model.member(0).curve == unbroken.curve);
    CHECK(model.member(2).status == Status::pruned);
    CHECK(model.member(2).curve.back().epoch == model.member(2).epochs);
  }
}

TEST_CASE("a copy in population-based training has its parent's curve up to there") {
  Options options = quick();
  options.members = 1;
  options.epochs = 8;
  options.vary = {{"lr", "0.01/1e-5/1e-6/1e-7"}};
  options.search = "pbt";
  options.stages = 2;
  const Ensemble model = sweep(make_table(400), options);
  const auto& trials = model.leaderboard().trials;
  const auto copy = std::ranges::find_if(trials, [](const TrialRecord& trial) { return trial.lineage.size() > 1; });
  REQUIRE(copy != trials.end());
  const MemberRecord member = model.member(copy->trial);
  CHECK(epochs_of(member) == std::vector{1, 2, 3, 4, 5, 6, 7, 8});
  CHECK(member.curve[3] == model.member(copy->lineage.front().trial).curve[3]);
}

TEST_CASE("a copy with another batch size goes on from its parent's epoch") {
  Options options = quick();
  options.members = 1;
  options.epochs = 10;
  options.vary = {{"batch_size", "log:8:256"}};
  options.search = "pbt";
  options.trials = 8;
  const Ensemble model = reloaded(sweep(make_table(400), options));
  for (size_t i = 0; i < model.members(); ++i) {
    CHECK(model.member(i).status == Status::finished);
    CHECK(epochs_of(model.member(i)) == std::vector{1, 2, 3, 4, 5, 6, 7, 8, 9, 10});
  }
}

}  // namespace manyfit::test
