#include "ensemble/tabular/global_batch.hpp"

#include <climits>
#include <cmath>

#include <fmt/ranges.h>

#include "ensemble/options/operations.hpp"
#include "lib/core/fail.hpp"
#include "lib/io/cells/text.hpp"

namespace manyfit {
namespace {

double rate_factor(const Options& options, size_t devices) {
  const auto scaling = resolve(options).lr_scaling;
  return std::pow(devices, scaling == LrScaling::linear ? 1 : scaling == LrScaling::sqrt ? 0.5 : 0);
}

}  // namespace

Options with_global_batch(Options complete, const Options& given, size_t devices) {
  if (!given.per_device_batch) {
    if (given.lr_scaling)
      refuse("⟦lr_scaling⟧ needs ⟦per_device_batch⟧. ⟦batch_size⟧ is global, so its rate stays right.");
    return complete;
  }
  if (given.batch_size) refuse("⟦batch_size⟧ and ⟦per_device_batch⟧ both set the batch. Keep one.");
  if (resolve(given).split != SplitBy::data)
    refuse("⟦per_device_batch⟧ needs ⟦split=data⟧. With members split, a batch is on one device: use ⟦batch_size⟧.");
  complete.batch_size = static_cast<int>(std::min<size_t>(*given.per_device_batch * devices, INT_MAX));
  std::vector<double> rates = complete.lr.values();
  for (double& rate : rates) rate *= rate_factor(given, devices);
  complete.lr = std::move(rates);
  complete.per_device_batch.reset();
  complete.lr_scaling.reset();
  return complete;
}

std::string describe_global_batch(const Options& complete, const Options& given, size_t devices, size_t rows) {
  const size_t batch = complete.batch_size[0];
  const std::string rate = given.vary.empty()
                               ? fmt::format("the rate is {:g}", fmt::join(complete.lr.values(), "/"))
                               : fmt::format("each trial's rate is multiplied by {:g}", rate_factor(given, devices));
  return fmt::format("On {} the batch is {}, an epoch has {}, and {}.", counted(devices, "device"),
                     counted(batch, "row"), counted((rows + batch - 1) / batch, "step"), rate);
}

}  // namespace manyfit
