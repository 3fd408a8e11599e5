// Reading metadata that may be damaged. Whoever opened the file puts its name before what is refused here.
#pragma once

#include <string_view>
#include <utility>

#include "ensemble/model/results_json.hpp"
#include "lib/core/fail.hpp"

namespace manyfit {

inline void require(bool holds, std::string_view otherwise) {
  if (!holds) refuse("{}.", otherwise);
}

/// The JSON library would wrap or cut any other number to fit.
template <class T>
T count_from(const Json& json) {
  require(json.is_number_unsigned() && std::in_range<T>(json.get<uint64_t>()),
          "a count is not a whole number in range");
  return json.get<T>();
}

/// Copying a JSON value recurses into it, so the depth is bounded before anything is parsed.
inline void check_depth(std::string_view text) {
  constexpr int kDeepest = 64;
  int depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); i += text[i] == '\\' ? 2 : 1) {
    if (text[i] == '"') in_string = !in_string;
    if (in_string) continue;
    if (text[i] == ']' || text[i] == '}') --depth;
    if (text[i] == '[' || text[i] == '{') require(++depth <= kDeepest, "its metadata is nested too deeply");
  }
}

}  // namespace manyfit
