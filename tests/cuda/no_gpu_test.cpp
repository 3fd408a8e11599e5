// The library as it is shipped, with or without CUDA, on a machine that shows it no GPU.
#include <array>

#include <manyfit/error.hpp>

#include "lib/engine/backend.hpp"
#include "tests/support/catch.hpp"

#ifdef MANYFIT_HAS_CUDA
#include "lib/engine/cuda/stacked/cublas_library.hpp"
#endif

namespace manyfit {

TEST_CASE("with no GPU, auto takes the CPU in silence and cuda says what is missing") {
  const Network network = Network::perceptron(3, std::array{4}, 1, Activation::relu);
  std::string warnings;
  const auto warn = [&](const std::string& text) { warnings += text; };
  CHECK(choose_backend({}, {network}, warn).device == "cpu:0");
  CHECK(warnings.empty());
  CHECK(choose_backend({.precision = Precision::tf32}, {network}, warn).precision == Precision::fp32);
  CHECK_THAT(warnings, mentions("Using fp32"));

  const DeviceDescription gpu = describe_devices().back();
  CHECK(gpu.name == "cuda");
  CHECK_FALSE(gpu.available);
  CHECK_THAT(gpu.description, mentions("NVIDIA driver") || mentions("built without CUDA"));
  CHECK_THROWS_AS(choose_backend({"cuda"}, {network}), InputError);
  CHECK_THROWS_WITH(choose_backend({"cuda"}, {network}), mentions(gpu.description) && mentions("⟦devices=cpu⟧"));
}

#ifdef MANYFIT_HAS_CUDA
TEST_CASE("the toolkit's own cuBLAS loads, with every function that is needed") {
  REQUIRE(cuda::cublas_library().problem.empty());
  CHECK_THAT(cuda::cublas_library().status_string(CUBLAS_STATUS_SUCCESS), mentions("success"));
}
#endif

}  // namespace manyfit
