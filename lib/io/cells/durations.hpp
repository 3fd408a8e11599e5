// Lengths of time, as seconds.
#pragma once

#include <optional>
#include <string_view>

namespace manyfit {

/// The unit of a column of durations. No number can carry it as a suffix.
constexpr std::string_view kDurationUnit = "h:m:s";

/// Takes 26:03:04.5, 63:04 (minutes and seconds), 1h 30m, PT1H30M, and Python's "1 days 02:03:04".
std::optional<double> parse_duration(std::string_view text);

}  // namespace manyfit
