// Which devices this process trains on.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ensemble/options/settings.hpp"

namespace manyfit {

/// One for each device of this process. The ranks on a machine take its GPUs, or the devices named, in turn.
std::vector<BackendRequest> backend_requests(const RunSettings& settings, std::string_view case_for_cpu = {});

/// For scoring, which is not divided among devices. Under `auto` it follows the training, which `used` these.
BackendRequest scoring_request(const RunSettings& settings, std::span<const std::string> used);

}  // namespace manyfit
