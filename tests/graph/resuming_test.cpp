// Stopping a stack and going on, in memory or through a file, may not change a bit.
#include <fstream>

#include "tests/graph/stacks.hpp"

namespace manyfit::test {
namespace {

const Samples kTraining(23);
const Samples kValidation(9, 2);

FitOptions watched_call() {
  return {.epochs = 9,
          .batch_size = 5,
          .schedule = "one-cycle",
          .warmup = 1,
          .valid = kValidation.arrays(),
          .every = 4,
          .patience = 3};
}

}  // namespace

TEST_CASE("a fit that is stopped and resumed ends as an unbroken one") {
  const bool through_file = GENERATE(false, true);
  FitOptions options = watched_call();
  options.patience = GENERATE(0, 3);
  const auto fresh = [] {
    Stack stack(regression(), unlike_members());
    stack.fit(kTraining.arrays(), {.steps = 3, .batch_size = 5});  // so that the call begins inside an epoch
    return stack;
  };
  Stack unbroken = fresh();
  const FitHistory expected = unbroken.fit(kTraining.arrays(), options);

  const TemporaryFile checkpoint("stack.checkpoint");
  if (through_file) options.checkpoint = checkpoint.path;
  options.resume = true;
  Stack stack = fresh();
  options.time_limit = 1e-12;
  CHECK(stack.fit(kTraining.arrays(), options).step.empty());
  options.time_limit.reset();
  for (int piece = 1; piece <= 3; ++piece) {
    if (through_file) stack = fresh();
    CHECK(stack.fit(kTraining.arrays(), options, stop_after(1)).step.back() == 3 + 4 * piece);
    stack.predict(kValidation.x);
  }
  // Once it is finished, the same call does nothing more.
  for (int again = 0; again < 2; ++again) {
    if (through_file) stack = fresh();
    CHECK(bits_of(stack.fit(kTraining.arrays(), options)) == bits_of(expected));
    CHECK(parameters_of(stack) == parameters_of(unbroken));
  }
  for (Stack* each : {&stack, &unbroken}) each->fit(kTraining.arrays(), {.steps = 2, .batch_size = 5, .resume = true});
  CHECK(parameters_of(stack) == parameters_of(unbroken));
}

TEST_CASE("a fit can be stopped between the points of its history") {
  // So large that the first round, which is cut by its work, ends before the only point.
  graph::Graph counting;
  counting.loss(mean(square(counting.parameter("w", {100'000}, {.uniform = 1}) - 1)));
  counting.record("count", counting.step());
  FitOptions options{.steps = 41, .schedule = "cosine", .every = 41};
  Stack unbroken(counting, {.devices = "cpu"});
  const FitHistory expected = unbroken.fit({}, options);
  CHECK(expected.values.at("count").values == std::vector<float>{20});

  const TemporaryFile file("stopped.safetensors");
  Stack stack(counting, {.devices = "cpu"});
  const FitHistory part = stack.fit({}, options, stop_after(1));
  REQUIRE(part.step.at(0) < 41);
  CHECK(part.values.at("count").values.at(0) == static_cast<float>(part.step[0] - 1) / 2);
  stack.save(file.path);
  stack = Stack::load(file.path, {.devices = "cpu"});
  options.resume = true;
  CHECK(bits_of(stack.fit({}, options)) == bits_of(expected));
  CHECK(stack.get("w").values == unbroken.get("w").values);
}

TEST_CASE("another call's progress is refused, with what differs") {
  const TemporaryFile checkpoint("other.checkpoint");
  FitOptions options = watched_call();
  const bool through_file = GENERATE(false, true);
  if (through_file) options.checkpoint = checkpoint.path;
  Stack stack(regression(), unlike_members());
  stack.fit(kTraining.arrays(), options, stop_after(1));
  options.resume = true;

  FitOptions longer = options;
  longer.epochs = 10;
  CHECK_THROWS_WITH(stack.fit(kTraining.arrays(), longer), mentions("⟦epochs⟧") && mentions("is now 10"));
  CHECK_THROWS_WITH(stack.fit(Samples(23, 7).arrays(), options), mentions("the data changed"));
  FitOptions elsewhere = options;
  elsewhere.valid = kTraining.arrays();
  CHECK_THROWS_WITH(stack.fit(kTraining.arrays(), elsewhere), mentions("the validation data changed"));
  CHECK(stack.fit(kTraining.arrays(), options, stop_after(1)).step.back() == 8);
  if (!through_file) return;

  StackOptions seeded = unlike_members();
  seeded.seed = 6;
  CHECK_THROWS_WITH(Stack(regression(), seeded).fit(kTraining.arrays(), options), mentions("their settings changed"));
  const auto absolute = [](const Tensor& error, const Tensor& /*gain*/) { return abs(error); };
  CHECK_THROWS_WITH(Stack(regression(absolute), unlike_members()).fit(kTraining.arrays(), options),
                    mentions("the loss changed"));
  CHECK_THROWS_WITH(stack.select({0}).fit(kTraining.arrays(), options), mentions("not a checkpoint of this stack"));

  std::ofstream(checkpoint.path) << "a thesis";
  CHECK_THROWS_WITH(stack.fit(kTraining.arrays(), options), mentions("is not the checkpoint of a stack"));
  CHECK(std::filesystem::file_size(checkpoint.path) == 8);
}

TEST_CASE("a checkpoint that cannot be written costs no training") {
  const TemporaryFile folder("vanishing");
  std::filesystem::create_directory(folder.path);
  Listener listener;
  listener.callbacks.should_stop = [&] {
    std::filesystem::remove_all(folder.path);
    return false;
  };
  Stack stack(regression(), unlike_members());
  const FitOptions options{.steps = 20, .checkpoint = folder.path / "state"};
  CHECK(stack.fit(kTraining.arrays(), options, listener.callbacks).step.back() == 20);
  CHECK_THAT(listener.heard, mentions("without this checkpoint"));
}

TEST_CASE("a loaded stack predicts, steps and trains as the saved one does") {
  const TemporaryFile file("stack.safetensors");
  Stack stack(regression(), unlike_members());
  if (GENERATE(false, true)) stack.fit(kTraining.arrays(), {.steps = 7, .batch_size = 5});
  stack.backward(stack.forward(kValidation.x));
  stack.save(file.path);
  Stack loaded = Stack::load(file.path, {.devices = "cpu"});
  CHECK(loaded.predict(kValidation.x).values == stack.predict(kValidation.x).values);
  CHECK(loaded.evaluate(kValidation.arrays()) == stack.evaluate(kValidation.arrays()));
  loaded.step();
  stack.step();
  CHECK(bits_of(loaded.fit(kTraining.arrays(), watched_call())) ==
        bits_of(stack.fit(kTraining.arrays(), watched_call())));
  CHECK(parameters_of(loaded) == parameters_of(stack));
  CHECK_THROWS_WITH(load(file.path), mentions("Stack::load"));
}

TEST_CASE("a member that diverged is named, and recovers once it has new weights") {
  Stack stack(regression(), unlike_members());
  const Stack start = stack.select({0, 1, 2, 3});
  Array y = noise({4, 23, 1}, 3);
  y.values[2 * 23] = NAN;
  Listener listener;
  stack.fit({{"x", kTraining.x}, {"y", y}}, {.epochs = 2}, listener.callbacks);
  CHECK_THAT(listener.heard, mentions("1 of 4 members diverged") && mentions(": 2."));
  for (const char* name : {"gain", "hidden.weight", "hidden.bias", "out.weight", "out.bias"})
    stack.set(name, start.get(name));

  // With its optimizer anew, and rows in order, it is as if it had never trained.
  Stack unharmed = start.select({2});
  for (Stack* each : {&stack, &unharmed}) each->fit(kTraining.arrays(), {.epochs = 5, .no_shuffle = true});
  CHECK(parameters_of(stack.select({2})) == parameters_of(unharmed));
}

}  // namespace manyfit::test
