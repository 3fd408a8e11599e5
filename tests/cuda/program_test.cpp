// The command from end to end: a copy linked to the emulator, and the real one where it finds no GPU.
#include <nlohmann/json.hpp>

#include <manyfit/detail/command_line.hpp>

#include "ensemble/options/operations.hpp"
#include "ensemble/search/portfolio/portfolio.hpp"
#include "ensemble/search/space.hpp"
#include "ensemble/tabular/recipe.hpp"
#include "tests/cli/ranks.hpp"
#include "tests/support/catch.hpp"

namespace manyfit::test {
namespace {

const std::string kEmulated = "'" MANYFIT_EMULATED "' ";
const std::string kReal = "manyfit ";
const std::string kJob = "train small.csv --recipe plain -n 3 --epochs 4 --hidden 8 --ignore id --target y ";
/// It is planned to be long, and stops after two epochs.
const std::string kLongJob = kJob + "--hidden 96,96 --epochs 1000000 --lr 1e-30 --valid 0.2 --patience 1 --threads 1 ";

void check_same_numbers(const std::string& actual_csv, const std::string& expected_csv, double margin) {
  const std::vector<std::string> actual = lines_of(actual_csv);
  const std::vector<std::string> expected = lines_of(expected_csv);
  REQUIRE(actual.size() == 91);
  REQUIRE(expected.size() == 91);
  for (size_t row = 1; row < actual.size(); ++row) {
    CHECK(std::stod(actual[row]) == Approx(std::stod(expected[row])).margin(margin));
  }
}

}  // namespace

TEST_CASE("a model trained on a GPU predicts, there and on the CPU, what one trained on the CPU does") {
  const Shell shell;
  const std::string engine = GENERATE("fused", "stacked");
  const std::string precision = GENERATE("fp32", "tf32");
  CAPTURE(engine, precision);
  const std::string job = kJob + "--valid 0.2 --patience 1 --dropout 0.1 --activation gelu --lr 0.01 --batch-size 16 ";
  const std::string where = "--devices cuda --engine " + engine + " --precision " + precision;
  shell.output_of(kReal + job + "--out cpu.safetensors");
  const auto report = nlohmann::json::parse(shell.output_of(kEmulated + job + where + " --out gpu.safetensors --json"));
  CHECK(report["engine"] == engine);
  CHECK(report["devices"][0] == "cuda:0");

  const std::string expected = shell.output_of(kReal + "predict cpu.safetensors small.csv");
  const double margin = precision == "fp32" ? 1e-3 : 5e-2;
  check_same_numbers(shell.output_of(kReal + "predict gpu.safetensors small.csv"), expected, margin);
  check_same_numbers(shell.output_of(kEmulated + "predict gpu.safetensors small.csv --devices cuda"), expected, margin);
}

TEST_CASE("the tuned recipe, shared by two GPUs and resumed on one, ends as on the CPU") {
  const Shell shell;
  const std::string job =
      kJob +
      "--recipe tuned --schedule constant --dropout-fade 0 --patience 9 --periodic 3 --loss gaussian --weight a ";
  shell.output_of(kReal + job + "--out cpu.safetensors");
  const auto report = nlohmann::json::parse(
      shell.output_of(kEmulated + job + "--devices cuda:0,cuda:1 --epochs 2 --checkpoint state --json"));
  CHECK(report["engine"] == "fused");
  CHECK(report["devices"].size() == 2);
  shell.output_of(kEmulated + job + "--devices cuda:1 --checkpoint state --resume --out gpu.safetensors");
  check_same_numbers(shell.output_of(kReal + "predict gpu.safetensors small.csv"),
                     shell.output_of(kReal + "predict cpu.safetensors small.csv"), 1e-3);
}

TEST_CASE("every trial of the default mix runs in the fused engine") {
  const Options usual = with_recipe({}, {.rows = 90});
  const Portfolio portfolio(usual);
  std::vector<Settings> trials = portfolio.quick();
  trials.push_back(portfolio.probe());
  std::ranges::copy(portfolio.thorough(), std::back_inserter(trials));
  std::map<std::string, std::string> lists;
  for (const Settings& trial : trials) {
    for (const auto& [name, value] : settings_of(with_settings(usual, trial, {}), 0))
      lists[name] += (lists[name].empty() ? "" : "/") + to_string(value);
  }
  std::string job = kEmulated + "train small.csv --target y --scale ranked --devices cuda --json -n 9";
  for (const auto& [name, values] : lists) job.append(" ").append(detail::flag_of(name)).append(" ").append(values);
  const auto report = nlohmann::json::parse(Shell().output_of(job + " --epochs 1 --warmup 0"));
  CHECK(report["engine"] == "fused");
  CHECK(report["members"][8]["settings"]["block"] == "residual");
}

TEST_CASE("GPUs that divide the rows take the CPU's steps, with NCCL, without it, and as ranks") {
  const Shell shell;
  const std::string job = kJob + "--activation tanh --dropout 0.1 --clip 1 --valid 0.2 --batch-size 20 --split data ";
  shell.output_of(kReal + job + "--out cpu");
  std::vector<std::string> ways{kEmulated + job + "--devices cuda:0,cuda:1",
                                "MANYFIT_EMULATE=hopper,turing,no-nccl " + kEmulated + job + "--devices cuda:1,cuda:0",
                                kEmulated + job + "--devices cuda:0,cpu:0 --accumulate 3"};
  if (!lacks_open_mpi(shell)) ways.push_back(on_ranks(3) + kEmulated + job + "--devices cuda");
  for (const std::string& way : ways) {
    CAPTURE(way);
    shell.output_of(way + " --out gpu");
    check_same_numbers(shell.output_of(kReal + "predict gpu small.csv"),
                       shell.output_of(kReal + "predict cpu small.csv"), 1e-3);
  }
}

TEST_CASE("members that do not fit the GPU together train in waves, to the same file") {
  const Shell shell;
  const std::string job = kEmulated + kJob + "--devices cuda --epochs 1 -n 12 --hidden 64,64 ";
  shell.output_of(job + "--out whole.safetensors");
  shell.output_of(job + "--out waves.safetensors --memory-limit 0.0016");
  CHECK(shell.output_of(kReal + "predict waves.safetensors small.csv --per-member") ==
        shell.output_of(kReal + "predict whole.safetensors small.csv --per-member"));

  const Outcome starved = shell.run(job + "--memory-limit 0.0001");
  CHECK(starved.status == 2);
  CHECK_THAT(starved.err, mentions("on cuda:0") && mentions("--memory-limit"));
}

TEST_CASE("a sweep of several shapes and folds, on several threads, ends on a GPU as on the CPU") {
  const Shell shell;
  const std::string engine = GENERATE("fused", "stacked");
  const std::string search = GENERATE("halving", "pbt");
  CAPTURE(engine, search);
  const std::string sweep =
      "sweep small.csv --recipe plain --ignore id --target y --activation tanh --epochs 4 --folds 2 --threads 3 "
      "--vary width=4/9 --vary lr=0.001/0.03 --stages 2 --keep best --search " +
      search;
  shell.output_of(kReal + sweep + " --out cpu.safetensors");
  shell.output_of(kEmulated + sweep + " --out gpu.safetensors --devices cuda --engine " + engine);
  check_same_numbers(shell.output_of(kReal + "predict gpu.safetensors small.csv"),
                     shell.output_of(kReal + "predict cpu.safetensors small.csv"), 1e-3);
}

TEST_CASE("auto says why it chose an engine, and leaves a faulty GPU with a warning") {
  const Shell shell;
  const auto healthy = nlohmann::json::parse(shell.output_of(kEmulated + kLongJob + "--json"));
  CHECK(healthy["devices"][0] == "cuda:0");
  CHECK_THAT(healthy["engine_reason"].get<std::string>(), mentions("shared memory"));

  const Outcome faulty = shell.run("MANYFIT_EMULATE=idle " + kEmulated + kLongJob + "--json --quiet");
  REQUIRE(faulty.status == 0);
  CHECK(nlohmann::json::parse(faulty.out)["devices"][0] == "cpu:0");
  CHECK_THAT(faulty.err, mentions("Using the CPU"));
}

TEST_CASE("short jobs never call CUDA, and say why they stay on the CPU") {
  const Shell shell;
  const std::string program = "env CUDA_VISIBLE_DEVICES=0 MANYFIT_EMULATE=hopper,hopper,untouchable " + kEmulated;
  CHECK_THAT(shell.run(program + kLongJob).err, mentions("CUDA was started"));

  const auto report = nlohmann::json::parse(shell.output_of(program + kJob + "--out model --json"));
  CHECK(report["devices"][0] == "cpu:0");
  CHECK_THAT(report["engine_reason"].get<std::string>(), mentions("too short"));
  CHECK_THAT(shell.run(program + kJob + "--precision tf32").err, mentions("Using fp32") && mentions("--devices cuda"));
  shell.output_of(kEmulated + kJob + "--first-id 3 --devices cuda --out more");
  shell.output_of(program + "merge model more --data small.csv --out merged");
  shell.output_of(program + "predict model small.csv");
  shell.output_of(program + "evaluate model small.csv");
  shell.output_of(program + "train small.csv --ignore id --target y --epochs 2 --folds 3 --test 0.1 --refit");
  shell.output_of(
      program + "sweep small.csv --recipe plain --ignore id --target y --epochs 9 --vary width=4:40 --search halving");
  shell.output_of(program + kLongJob + "--time-limit 0.5");
  if (lacks_open_mpi(shell)) return;
  const std::string on_two = on_ranks(2) + program + kJob + "--split ";
  for (const char* split : {"members", "data"}) shell.output_of(on_two + split);
}

TEST_CASE("a long job goes to the GPU when it is resumed with nothing left, and as ranks") {
  const Shell shell;
  const auto device_of = [&](const std::string& command) {
    return nlohmann::json::parse(shell.output_of(command + " --json"))["devices"][0];
  };
  CHECK(device_of(kEmulated + kLongJob + "--checkpoint state --devices cpu") == "cpu:0");
  CHECK(device_of(kEmulated + kLongJob + "--checkpoint state --resume") == "cuda:0");
  if (lacks_open_mpi(shell)) return;
  CHECK(device_of(on_ranks(2) + kEmulated + kLongJob) == "rank0/cuda:0");
  CHECK(device_of("MANYFIT_EMULATE=idle,idle " + on_ranks(2) + kEmulated + kLongJob) == "rank0/cpu:0");
}

TEST_CASE("devices --check tries each engine of a GPU, and fails on a faulty one") {
  const Shell shell;
  CHECK_THAT(shell.output_of("MANYFIT_EMULATE=hopper " + kEmulated + "devices --check"),
             mentions("Emulated Hopper") && mentions("cuda:0 fused sliced tf32") && mentions("cuda:0 stacked fp32"));
  CHECK(shell.run("MANYFIT_EMULATE=idle " + kEmulated + "devices --check").status == 1);
}

TEST_CASE("the real program needs none of NVIDIA's libraries to start, and says what cuda lacks") {
  const Shell shell;
  const std::string libraries = shell.output_of("ldd \"$(command -v manyfit)\"");
  CHECK_THAT(libraries, mentions("libc.so") && !mentions("libcuda") && !mentions("libcublas"));

  const Outcome automatic = shell.run(kReal + kJob + "--quiet");
  CHECK(automatic.status == 0);
  CHECK(automatic.err.empty());
  const Outcome insisting = shell.run(kReal + kJob + "--devices cuda");
  CHECK(insisting.status == 2);
  CHECK_THAT(insisting.err, mentions("NVIDIA driver") && mentions("--devices cpu"));
}

}  // namespace manyfit::test
