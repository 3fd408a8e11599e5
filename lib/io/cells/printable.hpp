// Users' text, made safe to show.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace manyfit {

/// How many bytes at the start of `text` are a character that can be shown: not a control, not one that reorders the
/// text around it, and valid UTF-8. Otherwise 0.
size_t printable_length(std::string_view text);
/// With all other bytes spelled as \n or \x1b, and an ellipsis in the middle if there are over `most` characters.
std::string printable(std::string_view text, size_t most = std::string::npos);

}  // namespace manyfit
