#pragma once

#include <string>

namespace manyfit {

/// The library's version: "0.1.0".
std::string version();

}  // namespace manyfit
