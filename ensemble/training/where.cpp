#include "ensemble/training/where.hpp"

#include <algorithm>
#include <thread>

#include "ensemble/training/option_table.hpp"
#include "ensemble/training/option_text.hpp"
#include "lib/core/fail.hpp"
#include "lib/core/parallel.hpp"
#include "lib/devices/world.hpp"

namespace manyfit {
namespace {

std::vector<std::string> usable_gpus() {
  std::vector<std::string> names;
  for (const DeviceDescription& device : describe_devices()) {
    if (device.available && device.name.starts_with("cuda:")) names.push_back(device.name);
  }
  return names;
}

}  // namespace

std::vector<BackendRequest> backend_requests(const Options& options) {
  std::vector<std::string> names = split(options.devices, ',');
  for (const std::string& name : names) {
    if (names.size() > 1 && (name.find(':') == std::string::npos || std::ranges::count(names, name) > 1)) {
      refuse("--devices cannot be '{}': a list names each device once, with its number, as cuda:0,cuda:1 does.",
             options.devices);
    }
  }
  if (const auto ranks = static_cast<size_t>(world().local_size()); ranks > 1) {
    const bool any_gpu = options.devices == "cuda" || (options.devices == "auto" && options.precision != "fp64");
    if (const auto gpus = any_gpu ? usable_gpus() : std::vector<std::string>(); gpus.size() > 1) names = gpus;
    std::vector<std::string> own;
    for (size_t i = world().local_rank() % names.size(); i < names.size(); i += ranks) own.push_back(names[i]);
    names = own;
  }
  std::vector<BackendRequest> requests(names.size(), {"", options.engine, options.precision});
  for (size_t i = 0; i < names.size(); ++i) requests[i].devices = names[i];
  return requests;
}

int threads_of(const Options& options) {
  const int threads = checked(options).threads;
  if (threads > 0 || world().local_size() == 1) return threads;
  // A launcher that binds ranks to cores has narrowed thread_count() already.
  return std::clamp(static_cast<int>(std::thread::hardware_concurrency()) / world().local_size(), 1, thread_count());
}

}  // namespace manyfit
