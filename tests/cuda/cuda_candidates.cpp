#include <cstdio>
#include <cstdlib>

#include "lib/engine/cuda/cuda_backend.hpp"
#include "lib/engine/fused_scope.hpp"
#include "tests/conformance/candidates.hpp"

namespace manyfit::conformance {
namespace {

[[noreturn]] void skip_suite(const std::string& reason) {
  std::printf("SKIPPED: %s\n", reason.c_str());
  std::exit(0);
}

/// What `fused` would hand to `stacked` goes to the reference, so that a fault of one is not laid on the other.
Backend on_its_own(Backend backend) {
  if (backend.engine != EngineKind::fused) return backend;
  backend.make = [own = backend.make](StackSpec spec) {
    const bool stays = cuda::beyond_fused(spec.network, spec.objective).empty();
    return (stays ? own : reference_backend().make)(std::move(spec));
  };
  return backend;
}

}  // namespace

/// Every engine and precision of the first GPU, or those that MANYFIT_CANDIDATES names, such as "stacked fp32".
std::vector<Backend> candidates() {
  std::vector<Backend> all = cuda::backends();
  if (all.empty()) skip_suite(cuda::presence().problem);
  const std::string first = all[0].device;
  std::erase_if(all, [&](const Backend& backend) { return backend.device != first; });

  const char* wanted = std::getenv("MANYFIT_CANDIDATES");
  if (wanted == nullptr) return all;
  std::vector<Backend> named;
  for (const Backend& backend : all) {
    if (backend.label().find(wanted) != std::string::npos) named.push_back(on_its_own(backend));
  }
  if (named.empty()) skip_suite(first + " cannot run " + wanted + ". " + cuda::describe()[0].description);
  return named;
}

}  // namespace manyfit::conformance
