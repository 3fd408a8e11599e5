#pragma once

namespace manyfit::cli {

using ExitStatus = int;

inline constexpr ExitStatus kDone = 0;
inline constexpr ExitStatus kFailed = 1;
inline constexpr ExitStatus kBadInput = 2;
inline constexpr ExitStatus kInterrupted = 130;

}  // namespace manyfit::cli
