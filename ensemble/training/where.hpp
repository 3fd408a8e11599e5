// Which devices and threads this process trains with.
#pragma once

#include <string>
#include <vector>

#include <manyfit/options.hpp>

#include "ensemble/model/model.hpp"
#include "ensemble/options/division.hpp"
#include "lib/engine/backend.hpp"

namespace manyfit {

/// What `lr_scaling` multiplies the rates by.
double rate_factor(const Options& options, size_t devices);

/// Turns `per_device_batch` and `lr_scaling` into the batch size and rates that they mean on this many devices. `given`
/// is what `complete` was before the recipe completed it.
Options with_global_batch(Options complete, const Options& given, size_t devices);

/// One for each device of this process. The ranks on a machine take its GPUs, or the devices named, in turn.
std::vector<BackendRequest> backend_requests(const Options& options, std::string_view case_for_cpu = {});

/// For scoring, which is not shared among devices. Under `auto` it follows the training.
BackendRequest scoring_request(const Options& options, const Model& model);

/// Refuses to go on unless all ranks have the same `figure`, which stands for their `what`.
void require_same(size_t figure, std::string_view what, std::string_view advice);
inline void require_same_data(size_t figure) {
  require_same(figure, "data", "Each must be given the same table, or the same list of all its shards.");
}

/// For `with_threads`.
int threads_of(const Options& options);

}  // namespace manyfit
