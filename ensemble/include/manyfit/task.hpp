#pragma once

#include <functional>
#include <string>

namespace manyfit {

enum class Task { regression, classification };

/// Receives warnings and notices, each a whole sentence. It may be empty.
using Notify = std::function<void(const std::string&)>;

}  // namespace manyfit
