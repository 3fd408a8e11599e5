// The operations that are more than an expression, as C functions. @ stands for the name of one.
#pragma once

#include <string_view>

namespace manyfit::portable::c {

struct Helper {
  std::string_view name;
  std::string_view source;
};

constexpr Helper kFindText{"find_text", R"(
static inline long long @(const char* text, const char* const* keys, const long long* answers, int count,
    long long otherwise) {
  int low = 0, high = count;
  while (low < high) {
    const int middle = low + (high - low) / 2;
    const int order = strcmp(text ? text : "", keys[middle]);
    if (order == 0) return answers[middle];
    if (order < 0) high = middle; else low = middle + 1;
  }
  return otherwise;
}
)"};

constexpr Helper kFindNumber{"find_number", R"(
static inline long long @(float number, const float* keys, const long long* answers, int count,
    long long otherwise) {
  int low = 0, high = count;
  while (low < high) {
    const int middle = low + (high - low) / 2;
    if (number == keys[middle]) return answers[middle];
    if (number < keys[middle]) high = middle; else low = middle + 1;
  }
  return otherwise;
}
)"};

constexpr Helper kEntry{"entry", R"(
static inline long long @(long long index, long long entries) {
  return index < 0 ? 0 : index < entries ? index : entries - 1;
}
)"};

}  // namespace manyfit::portable::c
