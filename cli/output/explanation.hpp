#pragma once

#include <string>

#include <manyfit/explain.hpp>

namespace manyfit::cli {

/// The largest importances, a few points of the first curves, and the notes.
std::string describe_explanation(const Explanation& explanation);

}  // namespace manyfit::cli
