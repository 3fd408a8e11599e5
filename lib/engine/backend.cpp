#include "lib/engine/backend.hpp"

#include "lib/core/fail.hpp"
#include "lib/core/names.hpp"
#include "lib/engine/cpu/cpu_backend.hpp"

namespace manyfit {

std::string Backend::label() const {
  return fmt::format("{} {} {}", device, name_of(engine), variant.empty() ? name_of(precision) : variant);
}

Backend choose_backend(const BackendRequest& request, const Workload& /*workload*/, const Notify& /*warn*/) {
  constexpr std::string_view kDevices[]{"auto", "cpu", "cpu:0"};
  find_choice("devices", request.devices, kDevices);
  return cpu::choose(parse_choice<EngineKind>("engine", request.engine),
                     parse_choice<Precision>("precision", request.precision));
}

std::vector<Backend> available_backends() { return cpu::backends(); }

Backend reference_backend() { return cpu::choose(EngineKind::stacked, Precision::fp64); }

std::vector<DeviceDescription> describe_devices() { return {cpu::describe()}; }

}  // namespace manyfit
