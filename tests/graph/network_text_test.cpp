// What a network's text is read as, and how it is refused. tests/peers holds what it computes to PyTorch.
#include "lib/nn/text/network_text.hpp"

#include "lib/graph/shape.hpp"
#include "lib/program/network.hpp"
#include "tests/support/catch.hpp"

namespace manyfit {
namespace {

using graph::Shape;

std::string shapes_of(const std::string& text, const Shape& row) {
  std::string shapes;
  for (const LayerSummary& layer : NetworkText(text).build(row, 2).layers) shapes += graph::to_text(layer.shape);
  return shapes;
}

std::string repeated(const std::string& piece, int count) {
  return count == 0 ? "" : piece + repeated(piece, count - 1);
}

}  // namespace

TEST_CASE("a network has one canonical text, whatever its case, spaces and commas") {
  CHECK(NetworkText(" Conv (16, 3, 1),ReLU()\n\tconv(8 3 2)Residual( leaky_relu, dropout(.50) )").canonical() ==
        "conv(16,3) relu conv(8,3,2) residual(leaky-relu dropout(0.5))");
}

TEST_CASE("a mistake in a network's text is refused with its place") {
  const auto refuses = [](const std::string& text, const std::string& words) {
    CHECK_THROWS_WITH(NetworkText(text), mentions(words));
  };
  refuses("dense(8) rleu",
          "character 10: there is no layer 'rleu'. Did you mean 'relu'?\n  dense(8) rleu\n           ^^^^");
  refuses("conv2d(8,3)", "Did you mean 'conv'?");
  refuses("Linear(8)", "Did you mean 'dense'?");
  refuses("capsules", "Choose dense, conv,");
  refuses("conv(8)", "character 1: conv takes channels");
  refuses("dense(8,3)", "character 9: dense takes a width");
  refuses("relu(2)", "relu takes no numbers");
  refuses("dense(wide)", "character 7: dense takes a width");
  refuses("dense(8 relu", "character 9: a closing bracket is missing");
  refuses("residual(dense(8)", "character 9: this bracket is never closed");
  refuses("relu)", "character 5: this bracket closes nothing");
  refuses("64,64", "a layer's name belongs here");
  refuses("residual()", "residual takes layers");
  refuses("dropout(1)", "from 0 to below 1");
  refuses("relu embed(4,2)", "must be the first layer");
  refuses("relu transpose", "must come first");
  refuses("⟦lr⟧",
          "no layer '???lr??"
          "?'");
  refuses(" , ", "has no layers");
  for (const std::string size : {"0", "-3", "2.5", "1e30"}) refuses("dense(" + size + ")", "a whole number from 1");
  refuses(repeated("relu ", 501), "500 layers");
  refuses(repeated("residual(", 900), "8 deep");
  refuses(std::string(10'001, ' '), "10000 characters");
}

TEST_CASE("each layer finds the channels where the last one left them") {
  CHECK(shapes_of("conv(8,4,2) maxpool(2) mean", {3, 9, 7}) == "[8, 5, 4][8, 2, 2][8][2]");
  CHECK(shapes_of("conv(8,5) maxpool(4) lstm(16) last", {4, 100}) == "[8, 100][8, 25][25, 16][16][2]");
  CHECK(shapes_of("embed(20,4) conv(8,5) maxpool(4) mean", {100}) == "[100, 4][100, 8][25, 8][8][2]");
  CHECK(shapes_of("avgpool(2) gru(5)", {6, 3}) == "[3, 3][3, 5][2]");
  CHECK(shapes_of("avgpool(2) flatten", {1, 4, 4}) == "[1, 2, 2][4][2]");
  CHECK(shapes_of("conv(3,1) residual(gru(3)) dense(4)", {2, 6}) == "[3, 6][3, 6][6, 3][3, 4][2]");

  CHECK(NetworkText("batchnorm residual(conv(1,3)) lstm(4)").has_channels_first());
  CHECK_FALSE(NetworkText("dense(4) mean").has_channels_first());
  CHECK(NetworkText("embed(20,4) conv(8,5)").tokens() == 20);
  CHECK(NetworkText("residual(batchnorm)").has_batch_norm());
}

TEST_CASE("transpose says that the input has its channels on the other side") {
  CHECK(shapes_of("transpose conv(16,5) mean", {24, 3}) == "[3, 24][16, 24][16][2]");
  CHECK(shapes_of("transpose conv(4,3)", {7, 5, 3}) == "[3, 7, 5][4, 7, 5][2]");
  CHECK(shapes_of("transpose dense(4) lstm(8) last", {3, 24}) == "[24, 3][24, 4][24, 8][8][2]");
  CHECK_FALSE(NetworkText("transpose conv(4,3)").has_channels_first());
  CHECK(NetworkText("transpose lstm(4)").has_channels_first());
}

TEST_CASE("token ids may have an axis of one") {
  CHECK(shapes_of("embed(11,3) gru(4) last", GENERATE(Shape{7, 1}, Shape{1, 7})) == "[7, 3][7, 4][4][2]");
}

TEST_CASE("the summary counts each parameter once") {
  const auto [graph, layers] = NetworkText("embed(9,4) residual(transformer(2,6) batchnorm) gru(3) last").build({5}, 2);
  size_t parameters = 0;
  for (const LayerSummary& layer : layers) parameters += layer.parameters;
  CHECK(parameters == Network(graph).trained());
  CHECK((layers[3].text == "batchnorm" && layers[3].parameters == 8 && layers[3].depth == 1));
}

TEST_CASE("a layer that does not fit is refused with the shapes") {
  const auto refuses = [](const std::string& text, const Shape& row, const std::string& words) {
    CHECK_THROWS_WITH(NetworkText(text).build(row, 2), mentions(words));
  };
  refuses("conv(4,3)", {64}, "conv(4,3), cannot take [64]. It needs [channels, length] or [channels, height, width]");
  refuses("lstm(4)", {64}, "⟦input_shape=64,1⟧");
  refuses("flatten conv(4,3)", {1, 8}, "Put it before");
  refuses("conv(4,3) gru(4)", {1, 8, 8}, "cannot take [4, 8, 8]. It needs [steps, features]");
  refuses("maxpool(2) maxpool(5)", {1, 8, 9}, "window of [5, 5] is larger than the [4, 4] positions");
  refuses("relu residual(dense(5))", {3}, "residual(dense(5)), cannot take [3]. Its layers give [5]");
  refuses("transformer(4,8)", {5, 6}, "4 heads must divide the 6 features");
  refuses("transformer(1,8)", {5, 1}, "a single feature");
  refuses("conv(8,1001)", {3, 7, 5}, "cannot take [3, 7, 5]. Its window of [1001, 1001] is far larger than the [7, 5]");
  CHECK_NOTHROW(NetworkText("conv(8,7)").build({3, 1, 1}, 2));
  refuses("transpose conv(4,3)", {64}, "⟦input_shape=64,1⟧");
  for (const std::string layer : {"lstm(2)", "transformer(2,2)"}) {
    refuses(layer, {30'000, 2}, layer + ", cannot take [30000, 2]");
    refuses(layer, {30'000, 2}, "avgpool(30) or with a stride: transpose conv(16,30,30)");
    for (const std::string advised : {"avgpool(30) ", "transpose conv(16,30,30) "})
      CHECK_NOTHROW(Network(NetworkText(advised + layer).build({30'000, 2}, 2).graph));
  }
  refuses("conv(1048576,1048576)", {2, 1 << 20}, "2^40");
}

}  // namespace manyfit
