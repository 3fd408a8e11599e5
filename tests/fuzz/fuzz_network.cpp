// An input is a network's text. One that is accepted has a spelling that reads back, and is built for several shapes.
#include <cstdint>

#include "lib/nn/text/network_text.hpp"
#include "tests/fuzz/harness.hpp"

namespace manyfit::test {
namespace {

void exercise(const NetworkText& network) {
  const std::string spelled = network.canonical();
  if (spelled.size() <= text::kMaxLength) {
    try {
      insist(NetworkText(spelled).canonical() == spelled, "the canonical text is its own");
    } catch (const InputError& error) {
      insist(false, error.what());
    }
  }
  for (const graph::Shape& row : {graph::Shape{3}, {3, 4}, {2, 5, 3}, {1, 1, 1, 1}}) {
    try {
      insist(network.build(row, 2).layers.back().shape == graph::Shape{2}, "the last layer gives the outputs");
    } catch (const InputError& error) {
      insist(std::string_view(error.what()).starts_with("Layer "), "a refusal names the layer");
    }
  }
}

}  // namespace
}  // namespace manyfit::test

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    manyfit::test::exercise(manyfit::NetworkText({reinterpret_cast<const char*>(data), size}));
  } catch (const manyfit::InputError& error) {
    manyfit::test::insist(*error.what() != '\0', "a refusal has a message");
  }
  return 0;
}
