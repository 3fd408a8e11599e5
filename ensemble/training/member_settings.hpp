// From options to what an engine takes. The options must be checked and complete.
#pragma once

#include <manyfit/options.hpp>

#include "lib/engine/backend.hpp"

namespace manyfit {

Network network_of(const Options& options, int id, size_t inputs, size_t outputs);
Member member_of(const Options& options, int id, Rows train, Rows valid);
BackendRequest backend_request(const Options& options);

}  // namespace manyfit
