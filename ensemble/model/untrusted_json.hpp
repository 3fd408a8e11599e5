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

}  // namespace manyfit
