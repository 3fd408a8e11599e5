// The backend of a build without CUDA, which this program has in place of the library's, on a mocked machine.
#include <cstdlib>

#include "lib/engine/backend.hpp"
#include "lib/engine/cuda/in_sight.hpp"
#include "tests/support/catch.hpp"

namespace manyfit {
namespace {

bool has_gpu = true;
const Network kAny = Network::perceptron(3, {}, 1, Activation::relu);

std::string warnings_of(const BackendRequest& request) {
  std::string warnings;
  CHECK(choose_backend(request, {kAny}, [&](const std::string& text) { warnings += text; }).device == "cpu:0");
  return warnings;
}

}  // namespace

bool cuda::has_driver_files() { return has_gpu; }

TEST_CASE("a build without CUDA names the switch when it meets a GPU in a job that is worth one") {
  unsetenv("CUDA_VISIBLE_DEVICES");
  const std::string problem = describe_devices().back().description;
  CHECK_THAT(problem,
             mentions("has an NVIDIA GPU") && mentions("MANYFIT_CUDA=ON ./run") && mentions("-DMANYFIT_CUDA=ON"));
  CHECK_THAT(warnings_of({}), mentions(problem));
  CHECK_THROWS_WITH(choose_backend({"cuda"}, {kAny}), mentions(problem));
  CHECK(warnings_of({.case_for_cpu = "it is short"}).empty());
  CHECK(warnings_of({"cpu"}).empty());

  for (const char* shown : {"1", "2,-1", "GPU-8932f937"}) {
    setenv("CUDA_VISIBLE_DEVICES", shown, 1);
    CHECK_THAT(warnings_of({}), mentions(problem));
  }
  for (const char* hidden : {"", "-1", "NoDevFiles"}) {
    setenv("CUDA_VISIBLE_DEVICES", hidden, 1);
    CHECK(warnings_of({}).empty());
  }
  unsetenv("CUDA_VISIBLE_DEVICES");
  has_gpu = false;
  CHECK(warnings_of({}).empty());
}

}  // namespace manyfit
