#include <manyfit/error.hpp>
#include <manyfit/export.hpp>

#include "ensemble/model/model.hpp"
#include "tests/cli/shell.hpp"
#include "tests/support/catch.hpp"

namespace manyfit::test {

TEST_CASE("export says where it wrote, and the same model gives the same file") {
  const Shell shell;
  shell.output_of(kTrain + "--target y");
  for (const std::string name : {"model.onnx", "model.h", "model.npz"}) {
    CHECK(shell.output_of("manyfit export small.safetensors --quiet --out " + name) == "Saved " + name + "\n");
    const std::string first = shell.read(name);
    CHECK_THAT(shell.output_of("manyfit export small.safetensors --json --out " + name), mentions('"' + name + '"'));
    CHECK(shell.read(name) == first);
  }
}

TEST_CASE("export refuses what it cannot do, and leaves the file as it was") {
  const Shell shell;
  shell.output_of(kTrain + "--target y");
  shell.write("old.onnx", "old");
  const auto refusal = [&](const std::string& flags) {
    const Outcome outcome = shell.run("manyfit export small.safetensors " + flags);
    CHECK(outcome.status == 2);
    return outcome.err;
  };
  CHECK_THAT(refusal(""), mentions("--out"));
  CHECK_THAT(refusal("--out model.pkl"), mentions(".onnx, .h, .npz"));
  CHECK_THAT(refusal("--out model.npz --uncertainty"), mentions("Leave it out for .npz"));
  CHECK_THAT(refusal("--out old.onnx --interval most"), mentions("such as 0.9"));
  CHECK_THAT(refusal("--out old.onnx --interval 0.9"), mentions("--calibration"));
  CHECK(shell.read("old.onnx") == "old");
}

TEST_CASE("A model over 2 GiB is refused as ONNX, before any weight is read") {
  const Shell shell;
  shell.output_of(kTrain + "--target y");
  Model model = model_of(load(shell.path("small.safetensors")));
  model.networks[0] = Network::perceptron(model.networks[0].inputs(), std::vector{14'000, 14'000}, 1, Activation::relu);
  const Ensemble large = to_ensemble(model);
  CHECK_THROWS_WITH(export_model(large, shell.path("large.onnx")), mentions("2.35 GB") && mentions(".npz"));
  CHECK(!std::filesystem::exists(shell.path("large.onnx")));
}

}  // namespace manyfit::test
