// --network and --input-shape, as a user meets them.
#include "tests/cli/shell.hpp"
#include "tests/support/catch.hpp"

namespace manyfit::test {
namespace {

/// x.npy, with 60 rows of this shape, and y.npy, with the classes 0 to 2.
void write_arrays(const Shell& shell, const std::string& row_shape, size_t values) {
  std::vector<float> x(60 * values);
  std::vector<float> y(60);
  for (size_t i = 0; i < x.size(); ++i) x[i] = static_cast<float>((i * i + i / values % 3) % 251);
  for (size_t i = 0; i < y.size(); ++i) y[i] = static_cast<float>(i % 3);
  shell.write_array("x.npy", "(60, " + row_shape + ")", x);
  shell.write_array("y.npy", "(60,)", y);
}

const std::string kOnArrays = " x.npy --labels y.npy --folds 2 --epochs 2 ";

}  // namespace

TEST_CASE("an array of images is trained on, inspected, predicted and reported") {
  const Shell shell;
  write_arrays(shell, "2, 4, 4", 32);
  const Outcome trained =
      shell.run("manyfit train" + kOnArrays + "--network 'CONV(3, 3), residual(conv(3,1)) maxpool(2)'");
  CHECK_THAT(trained.err, mentions("taken as classes"));
  CHECK_THAT(trained.out, mentions("32 columns, as 2 x 4 x 4") && mentions("conv(3,3) residual(conv(3,1)) maxpool(2)"));
  CHECK_THAT(shell.output_of("manyfit inspect x.npy"),
             mentions("60 rows of the shape 2 x 4 x 4") && mentions("c1 to c32"));
  const std::string inspected = shell.output_of("manyfit inspect x.safetensors | tr -s ' '");
  CHECK_THAT(inspected, mentions("\nconv(3,3) 3 x 4 x 4 57\n") && mentions("\n conv(3,1) 3 x 4 x 4 12\n") &&
                            mentions("\nin all 108\n") && mentions("\nc1 to c32 feature"));
  CHECK_THAT(
      shell.output_of("manyfit inspect x.safetensors --json"),
      mentions(R"("input_shape":[2,4,4])") && mentions(R"j("layer":"maxpool(2)","parameters":0,"shape":[3,2,2])j"));
  CHECK(lines_of(shell.output_of("manyfit predict x.safetensors x.npy")).size() == 61);
  shell.output_of("manyfit export x.safetensors --out x.html && manyfit export x.safetensors --out x.ipynb");
  CHECK_THAT(shell.read("x.html"), mentions("3 × 2 × 2") && mentions("--network"));

  shell.output_of("mv x.npy first.npy");
  write_arrays(shell, "4, 4, 2", 32);
  shell.write_array("both.npy", "(120,)", std::vector<float>(120, 0.5));
  CHECK_THAT(shell.run("manyfit train first.npy x.npy --labels both.npy --network flatten").err, mentions("scramble"));
  CHECK_THAT(shell.run("manyfit predict x.safetensors first.npy x.npy").err,
             mentions("x.npy has rows of the shape 4,4,2") && mentions("moveaxis"));
  write_arrays(shell, "4, 4", 16);
  CHECK_THAT(shell.run("manyfit predict x.safetensors x.npy").err,
             mentions("x.npy has rows of the shape 4,4, and the model takes 2,4,4. An axis is missing"));
}

TEST_CASE("images whose channels are last, or absent, are noticed") {
  const Shell shell;
  const std::string train = "manyfit train" + kOnArrays + "--task classification --network 'conv(2,3)' ";
  write_arrays(shell, "8, 8, 3", 192);
  CHECK_THAT(shell.run(train).err, mentions("channels last") && mentions("transpose"));
  CHECK(shell.run(train + "--network 'transpose conv(2,3)'").err.empty());
  write_arrays(shell, "8, 8", 64);
  CHECK_THAT(shell.run(train).err, mentions("--input-shape 1,8,8"));
  CHECK(shell.run(train + "--input-shape 1,8,8").err.empty());
}

TEST_CASE("networks that seem to misread which axis is time are noticed") {
  const Shell shell;
  const std::string flags = kOnArrays + "--task classification ";
  const auto sweep = [&](const std::string& networks) {
    return shell.run("manyfit sweep" + flags + "--vary 'network=" + networks + "'").err;
  };
  write_arrays(shell, "24, 3", 72);
  CHECK_THAT(sweep("lstm(2) last/conv(2,5) mean"), mentions("disagree") && mentions("'conv(2,5) mean' reads 3 steps"));
  CHECK_THAT(sweep("lstm(2) last/transpose conv(2,5) mean/flatten"), !mentions("transpose"));
  CHECK_THAT(sweep("lstm(2) last/maxpool(30) gru(2)"), mentions("'maxpool(30) gru(2)' does not fit. Layer 1"));
  write_arrays(shell, "3, 24", 72);
  CHECK_THAT(shell.run("manyfit train" + flags + "--network 'lstm(2)'").err,
             mentions("3 steps") && mentions("transpose"));
  CHECK(shell.run("manyfit train" + flags + "--network 'transpose lstm(2)'").err.empty());
}

TEST_CASE("no output replaces the file of a network") {
  const Shell shell;
  write_arrays(shell, "5, 2", 10);
  shell.write("x.safetensors", "a stack");
  for (const char* rest : {"train --network x.safetensors", "train --network x.safetensors -o ./x.safetensors",
                           "train --network x.safetensors -o m.safetensors --checkpoint x.safetensors",
                           "sweep --vary 'network=x.safetensors/flatten'"})
    CHECK_THAT(shell.run("manyfit " + (rest + kOnArrays)).err, mentions("also an input"));
  CHECK(shell.read("x.safetensors") == "a stack");
}

TEST_CASE("a mistake in a network is shown under its place") {
  const Outcome outcome = Shell().run("manyfit train small.csv --target y --network 'dense(4) rleu'");
  CHECK(outcome.status == 2);
  CHECK_THAT(outcome.err, mentions("'relu'?\n  dense(4) rleu\n           ^^^^\n"));
}

TEST_CASE("networks vary from the command and from a configuration file, and the winner's command runs") {
  const Shell shell;
  write_arrays(shell, "5, 2", 10);
  const std::string flags =
      shell.output_of("manyfit sweep" + kOnArrays + "--vary 'network=lstm(3) last/transpose conv(2,3) mean'");
  const size_t command = flags.find("manyfit train");
  REQUIRE(command != std::string::npos);
  shell.output_of(lines_of(flags.substr(command))[0] + " --out winner.safetensors");

  shell.write("sweep.toml", "input_shape = [5, 2]\n[vary]\nnetwork = ['lstm(3) last', 'transpose conv(2,3) mean']\n");
  shell.output_of("manyfit sweep" + kOnArrays + "--config sweep.toml --out configured.safetensors");
  CHECK(shell.output_of("manyfit predict configured.safetensors x.npy") ==
        shell.output_of("manyfit predict x.safetensors x.npy"));
}

}  // namespace manyfit::test
