#include "ensemble/training/where.hpp"

#include <algorithm>
#include <climits>
#include <cmath>

#include "ensemble/options/option_table.hpp"
#include "ensemble/options/option_text.hpp"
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

std::vector<BackendRequest> automatic_requests(const Options& options, std::string_view case_for_cpu) {
  // Rows are divided before the job can be weighed, so then a rank has one device whatever the verdict.
  const bool may_take_several =
      world().local_size() > 1 && case_for_cpu.empty() && options.precision != "fp64" && !splits_data(options);
  const size_t gpus = may_take_several ? usable_gpus().size() : 0;
  std::vector<BackendRequest> requests;
  for (size_t turn = world().local_rank(); requests.empty() || turn < gpus; turn += world().local_size()) {
    requests.push_back({"auto", options.engine, options.precision, case_for_cpu, turn});
  }
  return requests;
}

}  // namespace

double rate_factor(const Options& options, size_t devices) {
  const auto scaling = parse_choice<LrScaling>("--lr-scaling", options.lr_scaling.value_or("none"));
  return std::pow(devices, scaling == LrScaling::linear ? 1 : scaling == LrScaling::sqrt ? 0.5 : 0);
}

Options with_global_batch(Options complete, const Options& given, size_t devices) {
  if (!given.per_device_batch) {
    if (given.lr_scaling)
      refuse("--lr-scaling needs --per-device-batch. --batch-size is global, so its rate stays right.");
    return complete;
  }
  if (given.batch_size) refuse("--batch-size and --per-device-batch both set the batch. Keep one.");
  if (!splits_data(given))
    refuse("--per-device-batch needs --split data. With members split, a batch is on one device: use --batch-size.");
  complete.batch_size = static_cast<int>(std::min<size_t>(*given.per_device_batch * devices, INT_MAX));
  std::vector<double> rates = complete.lr.values();
  for (double& rate : rates) rate *= rate_factor(given, devices);
  complete.lr = std::move(rates);
  complete.per_device_batch.reset();
  complete.lr_scaling.reset();
  return complete;
}

std::vector<BackendRequest> backend_requests(const Options& options, std::string_view case_for_cpu) {
  if (options.devices == "auto") return automatic_requests(options, case_for_cpu);
  std::vector<std::string> names = split(options.devices, ',');
  for (const std::string& name : names) {
    if (names.size() > 1 && (name.find(':') == std::string::npos || std::ranges::count(names, name) > 1)) {
      refuse("--devices cannot be '{}': a list names each device once, with its number, as cuda:0,cuda:1 does.",
             options.devices);
    }
  }
  if (const auto ranks = static_cast<size_t>(world().local_size()); ranks > 1) {
    if (options.devices == "cuda" && usable_gpus().size() > 1) names = usable_gpus();
    std::vector<std::string> own;
    for (size_t i = world().local_rank() % names.size(); i < names.size(); i += ranks) own.push_back(names[i]);
    names = own;
  }
  std::vector<BackendRequest> requests(names.size(), {"", options.engine, options.precision});
  for (size_t i = 0; i < names.size(); ++i) requests[i].devices = names[i];
  return requests;
}

BackendRequest scoring_request(const Options& options, const Model& model) {
  const auto is_gpu = [](const std::string& name) { return name.find("cuda") != std::string::npos; };  // rank1/cuda:0
  const bool used_gpu = std::ranges::any_of(model.devices, is_gpu);
  return backend_requests(options, used_gpu ? "" : "no GPU has been started").front();
}

void require_same(size_t figure, std::string_view what, std::string_view advice) {
  const std::vector<size_t> all = world().gather(figure);
  const auto other = std::ranges::find_if(all, [&](size_t value) { return value != all[0]; });
  if (other != all.end()) {
    refuse("Ranks 0 and {} have different {}. {} To run each process as a job of its own, set MANYFIT_MPI=0.",
           other - all.begin(), what, advice);
  }
}

int threads_of(const Options& options) { return checked(options).threads; }

}  // namespace manyfit
