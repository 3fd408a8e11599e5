// A child forked after CUDA has started. These cases have processes of their own, which start no other threads.
#include <array>
#include <optional>
#include <thread>

#include <sys/wait.h>
#include <unistd.h>

#include "lib/core/parallel.hpp"
#include "tests/cuda/emulator/streams.hpp"
#include "tests/cuda/long_jobs.hpp"
#include "tests/support/catch.hpp"

namespace manyfit::test {
namespace {

/// What `work` returns or throws in a child. It is empty if the child hangs or dies.
std::string in_child(const std::function<std::string()>& work) {
  std::array<int, 2> ends{};
  if (pipe(ends.data()) != 0) return "no pipe";
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    std::string answer;
    try {
      answer = work();
    } catch (const Error& error) {
      answer = error.what();
    }
    _exit(::write(ends[1], answer.data(), answer.size()) < 0 ? 1 : 0);
  }
  close(ends[1]);
  std::string answer(4096, ' ');
  answer.resize(std::max<ssize_t>(0, ::read(ends[0], answer.data(), answer.size())));
  close(ends[0]);
  waitpid(child, nullptr, 0);
  return answer;
}

/// The device, and any warnings.
std::string train_long_plan(const std::string& devices) {
  Options options = long_plan();
  options.devices = devices;
  std::string warnings;
  const Ensemble model = train(wave_table(80), options, {.notify = [&](const std::string& text) { warnings += text; }});
  return model.devices().front() + " " + warnings;
}

void check_child_trains_on_cpu() {
  CHECK_THAT(in_child([] { return train_long_plan("auto"); }), mentions("cpu:0") && mentions("forked"));
  CHECK_THAT(in_child([] { return train_long_plan("cuda"); }), mentions("spawn") && mentions("⟦devices=cpu⟧"));
}

}  // namespace

TEST_CASE("a child of a process in which another library started CUDA trains on the CPU", "[.][turing]") {
  int count = 0;
  cudaGetDeviceCount(&count);
  check_child_trains_on_cpu();
}

TEST_CASE("a child of a process that has used the GPU trains and predicts on the CPU", "[.][hopper+turing]") {
  Options options = long_plan();
  options.members = 100;
  options.epochs = 1;
  std::optional model = train(wave_table(20), options);
  CHECK(in_child([] { return train_long_plan("auto"); }).starts_with("cuda:0"));  // a short job has not spoilt it

  const Table many = wave_table(rows_worth_a_gpu(size_t{100} * 96 * 96) / 2);
  with_threads(1, [&] { REQUIRE(skipped_launches([&] { model->predict(many); }) > 0); });
  check_child_trains_on_cpu();
  CHECK_THAT(in_child([&] {
               std::string said;
               const Prediction prediction =
                   model->predict(many, {.threads = 1, .notify = [&](const std::string& text) { said += text; }});
               return said + (std::isfinite(prediction.mean.back()) ? " predicted" : "");
             }),
             mentions("forked") && mentions("predicted"));

  std::optional<Stack> stack(StackOptions{.inputs = 1, .devices = "cuda", .engine = "stacked", .threads = 1});
  const Array x{{1}, {1, 1}};
  CHECK_THAT(in_child([&] { return std::to_string(stack->predict(x).values[0]); }),
             mentions("live on cuda:0") && mentions("spawn"));

  // Another thread forks while this one is recording a step, and so holds the lock that freeing memory takes.
  std::string calls;
  const emulator::ScopedHook fork_now([&](const auto& /*kernel*/, const void* /*arguments*/, cudaStream_t stream) {
    if (!calls.empty() || !emulator::is_capturing(stream)) return true;
    std::thread([&] {
      calls = "calls: " + in_child([&] {
                emulator::activity() = {};
                model.reset();
                stack.reset();
                return std::to_string(emulator::activity().calls);
              });
    }).join();
    return true;
  });
  train(wave_table(40), {.target = {"y"},
                         .members = 1,
                         .recipe = "plain",
                         .hidden = Widths{2},
                         .batch_size = 1,
                         .epochs = 1,
                         .devices = "cuda",
                         .engine = "stacked",
                         .threads = 1});
  CHECK(calls == "calls: 0");
}

}  // namespace manyfit::test
