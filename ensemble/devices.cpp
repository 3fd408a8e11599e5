#include <algorithm>
#include <cstdlib>
#include <exception>

#include <manyfit/detail/ranks.hpp>
#include <manyfit/devices.hpp>

#include "lib/core/vectors.hpp"
#include "lib/devices/world.hpp"
#include "lib/engine/self_check.hpp"

namespace manyfit {

std::vector<Device> devices() {
  return collect<Device>(describe_devices(), [](const DeviceDescription& device) {
    return Device{device.name, device.description, device.available};
  });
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

void detail::join_ranks() { world().join(Watch::always); }
void detail::check_ranks_in_step() { world().check_in_step(); }
void detail::leave_ranks() { world().leave(); }

std::vector<std::string> detail::words_of_first_rank(const std::vector<std::string>& own) {
  return world().concatenate(world().rank() == 0 ? own : std::vector<std::string>());
}

std::string detail::first_complaint(const std::string& own) {
  const std::vector<size_t> lengths = world().gather(own.size());
  const auto first = std::ranges::find_if(lengths, [](size_t length) { return length > 0; });
  std::string text = own;
  if (first != lengths.end()) world().broadcast(text, static_cast<int>(first - lengths.begin()));
  return text;
}

}  // namespace manyfit
