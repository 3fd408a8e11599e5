#include <cstdlib>
#include <exception>

#include <manyfit/devices.hpp>

#include "lib/devices/world.hpp"
#include "lib/engine/self_check.hpp"

namespace manyfit {

std::vector<Device> devices() {
  std::vector<Device> all;
  for (const DeviceDescription& device : describe_devices()) {
    all.push_back({device.name, device.description, device.available});
  }
  return all;
}

std::vector<EngineCheck> check_devices() {
  std::vector<EngineCheck> checks;
  for (const Backend& backend : available_backends()) {
    if (backend.precision == Precision::fp64) continue;  // the reference itself
    const CheckResult result = check_against_reference(backend);
    checks.push_back({backend.label(), result.deviation, result.tolerance, result.passed()});
  }
  return checks;
}

Ranks::Ranks() { world().join(); }

Ranks::~Ranks() {
  if (std::uncaught_exceptions() > 0 && size() > 1) abort(EXIT_FAILURE);
  world().leave();
}

int Ranks::rank() { return world().rank(); }
int Ranks::size() { return world().size(); }
void Ranks::abort(int status) { world().abort(status); }

}  // namespace manyfit
