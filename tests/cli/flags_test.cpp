// Each way of giving a setting reaches the model.
#include <map>

#include <manyfit/detail/inspect.hpp>
#include <manyfit/detail/options.hpp>
#include <manyfit/manyfit.hpp>

#include "tests/cli/shell.hpp"
#include "tests/support/catch.hpp"

namespace manyfit::test {
namespace {

using Choices = std::map<std::string, std::string>;

/// A value for each option, with the other options that it needs to have an effect.
const std::map<std::string, Choices> kCases{
    {"target", {{"target", "y,a"}}},
    {"ignore", {{"ignore", "id,b"}}},
    {"categorical", {{"categorical", "b"}}},
    {"task", {{"task", "classification"}, {"target", "kind"}}},
    {"scale", {{"scale", "robust"}}},
    {"input_shape", {{"input_shape", "1,2"}, {"network", "conv(3,2)"}, {"ignore", "id,colour,kind"}}},
    {"members", {{"members", "1"}}},
    {"seed", {{"seed", "18446744073709551615"}}},
    {"first_id", {{"first_id", "1000"}}},
    {"bootstrap", {{"bootstrap", "true"}}},
    {"recipe", {{"recipe", "tuned"}}},
    {"network", {{"network", "dense(4) batchnorm relu/dense(3) residual(dense(3) tanh)"}}},
    {"hidden", {{"hidden", "none/5/7,3"}}},
    {"activation", {{"activation", "gelu/sine"}}},
    {"dropout", {{"dropout", "0.3"}}},
    {"loss", {{"loss", "cross-entropy"}, {"target", "colour"}}},
    {"weight", {{"weight", "id"}}},
    {"class_weight", {{"class_weight", "balanced"}, {"target", "kind"}}},
    {"offset", {{"offset", "a"}, {"loss", "poisson"}, {"target", "id"}}},
    {"exposure", {{"exposure", "id"}, {"loss", "tweedie"}, {"target", "a"}}},
    {"dropout_fade", {{"dropout_fade", "0.5"}, {"dropout", "0.3"}}},
    {"norm", {{"norm", "layer/none"}}},
    {"block", {{"block", "residual/plain"}}},
    {"periodic", {{"periodic", "5/0"}}},
    {"learned_scale", {{"learned_scale", "10/0"}}},
    {"category_embedding", {{"category_embedding", "3"}, {"categorical", "a"}}},
    {"quantiles", {{"quantiles", "0.05,0.95"}}},
    {"huber_delta", {{"huber_delta", "0.2"}}},
    {"tweedie_power", {{"tweedie_power", "1.2"}, {"target", "id"}}},
    {"label_smoothing", {{"label_smoothing", "0.2"}, {"target", "kind"}}},
    {"calibration", {{"calibration", "0.3"}}},
    {"temperature", {{"temperature", "2"}, {"target", "kind"}}},
    {"optimizer", {{"optimizer", "sgd/adamw/rmsprop/nadam"}}},
    {"lr", {{"lr", "0/0.01"}}},
    {"weight_decay", {{"weight_decay", "0.1"}}},
    {"momentum", {{"momentum", "0.5"}, {"optimizer", "sgd"}}},
    {"beta1", {{"beta1", "0.5"}}},
    {"beta2", {{"beta2", "0.9"}}},
    {"epsilon", {{"epsilon", "0.001"}}},
    {"schedule", {{"schedule", "cosine/one-cycle"}}},
    {"warmup", {{"warmup", "1.5"}}},
    {"decay_every", {{"decay_every", "1"}, {"schedule", "step"}}},
    {"decay_factor", {{"decay_factor", "0.5"}, {"schedule", "step"}}},
    {"clip", {{"clip", "0.01"}}},
    {"average", {{"average", "0/0.9"}}},
    {"batch_size", {{"batch_size", "7/1000"}}},
    {"epochs", {{"epochs", "0"}}},
    {"no_shuffle", {{"no_shuffle", "true"}}},
    {"valid", {{"valid", "0.25"}}},
    {"folds", {{"folds", "3"}}},
    {"repeats", {{"repeats", "2"}, {"folds", "2"}}},
    {"fold_column", {{"fold_column", "colour"}}},
    {"group", {{"group", "colour"}, {"folds", "2"}}},
    {"time_order", {{"time_order", "true"}, {"valid", "0.2"}}},
    {"time_column", {{"time_column", "a"}, {"folds", "3"}}},
    {"oof", {{"oof", "/dev/null"}, {"folds", "3"}}},
    {"vary", {{"vary", "hidden=4/5,5"}}},
    {"search", {{"search", "pbt"}, {"vary", "lr=0.001/0.01"}}},
    {"trials", {{"trials", "3"}, {"vary", "dropout=0:0.5"}}},
    {"metric", {{"metric", "r2"}, {"vary", "lr=0.001/0.01"}}},
    {"keep", {{"keep", "all"}, {"vary", "width=3/4"}}},
    {"halving_factor", {{"halving_factor", "2"}, {"search", "halving"}, {"vary", "lr=0.001/0.01"}}},
    {"stages", {{"stages", "2"}, {"search", "pbt"}, {"vary", "lr=0.001/0.01"}}},
    {"patience", {{"patience", "1"}, {"valid", "0.25"}, {"lr", "0.3"}}},
    {"refit", {{"refit", "true"}, {"folds", "3"}}},
    {"test", {{"test", "0.2"}}},
    {"id", {{"id", "id"}}},
    {"per", {{"per", "colour"}}},
    {"threshold", {{"threshold", "0.3"}, {"target", "kind"}}},
    {"log_target", {{"log_target", "true"}, {"target", "id"}}},
    {"frequency", {{"frequency", "2/20"}, {"periodic", "3"}}},
    {"time_budget", {{"time_budget", "1e-9"}}},
    {"time_limit", {{"time_limit", "100000"}}},
    {"devices", {{"devices", "cpu:0"}}},
    {"split", {{"split", "data"}, {"devices", "cpu:0,cpu:1"}}},
    {"per_device_batch", {{"per_device_batch", "5"}, {"split", "data"}, {"devices", "cpu:0,cpu:1"}}},
    {"lr_scaling", {{"lr_scaling", "sqrt"}, {"per_device_batch", "5"}, {"split", "data"}, {"devices", "cpu:0,cpu:1"}}},
    {"accumulate", {{"accumulate", "3"}, {"engine", "stacked"}}},
    {"engine", {{"engine", "stacked"}}},
    {"precision", {{"precision", "fp32"}}},
    {"threads", {{"threads", "1"}}},
    {"init", {{"init", "start.safetensors"}}},
    {"checkpoint", {{"checkpoint", "state"}}},
    {"checkpoint_every", {{"checkpoint_every", "0"}, {"checkpoint", "state"}}},
    {"resume", {{"resume", "true"}, {"checkpoint", "other-state"}}},
    {"memory_limit", {{"memory_limit", "0.001"}}},
};

TEST_CASE("With each option in turn, a model that is saved and loaded in a new process predicts as it did") {
  const Shell shell;
  shell.output_of(kTrain + "--target y --out start.safetensors");
  for (const detail::OptionDescription& option : detail::describe_options()) {
    INFO("kCases[" << option.name << "]");
    REQUIRE(kCases.contains(option.name));
    Choices choices = kCases.at(option.name);
    REQUIRE(choices.contains(option.name));
    choices.insert({{"target", "y"}, {"recipe", "plain"}, {"members", "3"}, {"epochs", "4"}, {"devices", "cpu"}});
    if (choices.contains("time_budget")) choices.erase("members");

    Options options;
    const bool sweeps = option.group == "Sweep";
    std::string command = sweeps ? "manyfit sweep small.csv" : "manyfit train small.csv";
    for (const auto& [name, value] : choices) {
      options.set(name, name == "init" || name == "checkpoint" ? shell.path(value).string() : value);
      command.append(" --").append(name).append("='").append(value).append("'");
    }
    const Table table = read_table(shell.path("small.csv"), {.categorical = options.categorical});
    std::string never_saved;
    (sweeps ? sweep : train)(table, options, {})
        .predict_csv({shell.path("small.csv")}, [&](std::string_view csv) { never_saved += csv; },
                     {.per_member = true, .devices = "cpu"});

    shell.output_of(command);
    CHECK(shell.output_of("manyfit predict small.safetensors small.csv --per-member --devices cpu") == never_saved);
  }
}

TEST_CASE("A configuration file gives the same model as flags, and flags override it") {
  const Shell shell;
  shell.write("job.toml", R"(
      data = "small.csv"
      target = "y"
      ignore = ["id", "kind"]
      members = 4
      hidden = [[], [6, 5]]
      lr = [1e-2, 0.003]
      activation = ["tanh", "silu"]
      batch-size = 16
      epochs = 50
      no_shuffle = true
      missing = [3.7, "n.a."]
      out = "from_file"
  )");
  shell.output_of("manyfit train --config job.toml --epochs 3");
  shell.output_of(
      "manyfit train small.csv --target y --ignore id --ignore kind -n 4 --hidden none/6,5 --lr 0.01/0.003 "
      "--activation tanh/silu --batch-size 16 --epochs 3 --no-shuffle --missing 3.7 --missing n.a. -o from_flags");
  CHECK(shell.read("from_file") == shell.read("from_flags"));

  shell.output_of("manyfit train --config job.toml --epochs 3 --no-shuffle=false");
  CHECK(shell.read("from_file") != shell.read("from_flags"));

  shell.write("flat.toml", "hidden = [6, 5]");
  shell.output_of("cat flat.toml | manyfit train small.csv --target y --epochs 0 --config /dev/stdin");
  CHECK(to_string(load(shell.path("small.safetensors")).member(1).settings.at("hidden")) == "6,5");
}

TEST_CASE("A column's name may have a comma") {
  const Shell shell;
  shell.output_of(R"(sed -i.old '1s/,y,/,"mass, kg",/' small.csv)");
  shell.write("job.toml", R"(target = ["mass, kg", "a"])");
  const std::vector<std::string> targets{"mass, kg", "a"};
  for (const char* flags : {R"(--target 'mass\, kg,a')", "--config job.toml"}) {
    shell.output_of(kTrain + flags);
    CHECK(load(shell.path("small.safetensors")).targets() == targets);
  }
}

TEST_CASE("The reading flags reach every file that a command reads") {
  const Shell shell;
  shell.output_of("sed '1d; s/,/|/g; s/\\./,/g' small.csv > bare.txt");
  const std::string dialect = " --delimiter '|' --decimal , --no-header --encoding windows-1252";
  shell.output_of("manyfit train bare.txt --target c5 --ignore c1 --test bare.txt --epochs 3" + dialect);
  shell.output_of("manyfit train small.csv --target y --ignore id --test small.csv --epochs 3");
  CHECK(shell.output_of("manyfit predict bare.safetensors bare.txt" + dialect + " | sed 1d") ==
        shell.output_of("manyfit predict small.safetensors small.csv | sed 1d"));
  CHECK(load(shell.path("bare.safetensors")).evaluations().at("test").rows == 90);
}

TEST_CASE("Arrays take their targets from --labels, --valid-labels and --test-labels") {
  const Shell shell;
  shell.write_array("x.npy", "(4, 2)", {0, 1, 1, 3, 2, 0, 3, 2});
  shell.write_array("y.npy", "(4,)", {0.5, 1.5, 2.5, 3.5});
  shell.write_array("two_x.npy", "(2, 2)", {1, 1, 2, 2});
  shell.write_array("two_y.npy", "(2,)", {1.5, 2.5});
  shell.output_of(
      "manyfit train x.npy --labels y.npy --valid two_x.npy --valid-labels two_y.npy --test x.npy --test-labels y.npy");
  const Ensemble model = load(shell.path("x.safetensors"));
  CHECK(model.evaluations().at("valid").rows == 2);
  CHECK(model.evaluations().at("test").rows == 4);
  CHECK_THAT(shell.output_of("manyfit evaluate x.safetensors two_x.npy --labels two_y.npy"), mentions("On 2 rows"));
}

TEST_CASE("The model is named after the data, in the current folder") {
  const Shell shell;
  shell.output_of("mkdir parts && cp small.csv parts/one.csv && gzip < small.csv > packed.csv.gz");
  for (const auto& [data, model] : Choices{{"parts/one.csv", "one.safetensors"},
                                           {"parts/", "parts.safetensors"},
                                           {"packed.csv.gz", "packed.safetensors"},
                                           {"- < small.csv", "model.safetensors"}}) {
    CHECK_THAT(shell.output_of("manyfit train --target y --epochs 1 " + data), mentions("Saved " + model));
    CHECK(detail::is_model_file(shell.path(model)));
  }
}

TEST_CASE("The help has examples, and every option") {
  const Shell shell;
  for (const std::string command :
       {"train", "sweep", "predict", "evaluate", "explain", "inspect", "merge", "devices"}) {
    CHECK_THAT(shell.output_of("manyfit --help"), mentions("manyfit " + command));
    const std::string help = shell.output_of("manyfit " + command + " --help");
    CHECK_THAT(help, mentions("Examples:") && mentions("--json"));
    CHECK(shell.output_of("manyfit help " + command) == help);
  }
  const std::string help = shell.output_of("manyfit sweep -h | tr - _");
  for (const detail::OptionDescription& option : detail::describe_options())
    CHECK_THAT(help, mentions("__" + option.name + " "));
  CHECK(shell.output_of("manyfit --version") == "manyfit " + version() + "\n");
}

}  // namespace
}  // namespace manyfit::test
