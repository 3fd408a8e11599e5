#pragma once

#include <string>

#include <manyfit/results.hpp>

namespace manyfit::cli {

/// The best trials, or all, after a blank line. Nothing if there are none.
std::string describe_leaderboard(const Leaderboard& leaderboard, bool all = false);

}  // namespace manyfit::cli
