// Which devices and threads this process trains with.
#pragma once

#include <string>
#include <vector>

#include <manyfit/options.hpp>

#include "lib/engine/backend.hpp"

namespace manyfit {

/// One for each device of this process. The ranks on a machine take its GPUs, or the devices named, in turn.
std::vector<BackendRequest> backend_requests(const Options& options);

/// For work that is not shared among devices.
inline BackendRequest backend_request(const Options& options) { return backend_requests(options).front(); }

/// For `with_threads`. Unless told otherwise, the ranks on a machine share its cores.
int threads_of(const Options& options);

}  // namespace manyfit
