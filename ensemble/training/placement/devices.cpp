#include "ensemble/training/placement/devices.hpp"

#include <algorithm>

#include "lib/core/fail.hpp"
#include "lib/core/vectors.hpp"
#include "lib/devices/world.hpp"

namespace manyfit {
namespace {

std::vector<std::string> usable_gpus() {
  const auto is_usable_gpu = [](const DeviceDescription& device) {
    return device.available && device.name.starts_with("cuda:");
  };
  return collect_if<std::string>(describe_devices(), is_usable_gpu, &DeviceDescription::name);
}

std::vector<BackendRequest> automatic_requests(const RunSettings& settings, std::string_view case_for_cpu) {
  // Rows are divided before the job can be weighed, so then a rank has one device whatever the verdict.
  const bool may_take_several = world().local_size() > 1 && case_for_cpu.empty() &&
                                settings.precision != Precision::fp64 && settings.split == SplitBy::members;
  const size_t gpus = may_take_several ? usable_gpus().size() : 0;
  std::vector<BackendRequest> requests;
  for (size_t turn = world().local_rank(); requests.empty() || turn < gpus; turn += world().local_size()) {
    requests.push_back({"auto", settings.engine, settings.precision, case_for_cpu, turn});
  }
  return requests;
}

}  // namespace

std::vector<BackendRequest> backend_requests(const RunSettings& settings, std::string_view case_for_cpu) {
  if (settings.devices == "auto") return automatic_requests(settings, case_for_cpu);
  std::vector<std::string> names = split(settings.devices, ',');
  for (const std::string& name : names) {
    if (names.size() > 1 && (name.find(':') == std::string::npos || std::ranges::count(names, name) > 1)) {
      refuse("⟦devices⟧ cannot be '{}': a list names each device once, with its number, as cuda:0,cuda:1 does.",
             settings.devices);
    }
  }
  if (const auto ranks = static_cast<size_t>(world().local_size()); ranks > 1) {
    if (settings.devices == "cuda" && usable_gpus().size() > 1) names = usable_gpus();
    std::vector<std::string> own;
    for (size_t i = world().local_rank() % names.size(); i < names.size(); i += ranks) own.push_back(names[i]);
    names = own;
  }
  return collect<BackendRequest>(names, [&](const std::string& name) {
    return BackendRequest{name, settings.engine, settings.precision};
  });
}

BackendRequest scoring_request(const RunSettings& settings, std::span<const std::string> used) {
  const auto is_gpu = [](const std::string& name) { return name.find("cuda") != std::string::npos; };  // rank1/cuda:0
  const bool used_gpu = std::ranges::any_of(used, is_gpu);
  return backend_requests(settings, used_gpu ? "" : "no GPU has been started").front();
}

}  // namespace manyfit
