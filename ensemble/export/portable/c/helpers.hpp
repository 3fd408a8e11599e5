// The operations that are more than an expression, as C functions. @ stands for the prefix of the header's names.
#pragma once

#include <string_view>

namespace manyfit::portable::c {

struct Helper {
  std::string_view name;
  std::string_view source;
  const Helper* calls = nullptr;
};

constexpr Helper kFindText{"find_text", R"(
static inline long long @_find_text(const char* text, const char* const* keys, const long long* answers, int count,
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
static inline long long @_find_number(float number, const float* keys, const long long* answers, int count,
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
static inline long long @_entry(long long index, long long entries) {
  return index < 0 ? 0 : index < entries ? index : entries - 1;
}
)"};

/// The partial sums let a compiler vectorise it without -ffast-math.
constexpr Helper kDot{"dot", R"(
static inline float @_dot(const float* a, const float* b, int count) {
  const int whole = count - count % 8;
  float sums[8] = {0}, rest = 0;
  for (int i = 0; i < whole; i += 8) for (int lane = 0; lane < 8; ++lane) sums[lane] += a[i + lane] * b[i + lane];
  for (int i = whole; i < count; ++i) rest += a[i] * b[i];
  return rest + (((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7])));
}
)"};

// Both take the operands of their composite for one sequence, and then its result.

constexpr Helper kLstm{"lstm", R"(
static inline void @_lstm(const float* x, const float* by_input, const float* by_state, const float* bias,
    const float* h, const float* first_c, float* y, int steps, int features, int width, int reversed) {
  float* const c = y + steps * width;
  for (int unit = 0; unit < width; ++unit) c[unit] = first_c[unit];
  for (int done = 0; done < steps; ++done) {
    const int step = reversed ? steps - 1 - done : done;
    for (int unit = 0; unit < width; ++unit) {
      float gates[4];
      for (int gate = 0, row = unit; gate < 4; ++gate, row += width) {
        gates[gate] = bias[row] + @_dot(by_input + row * features, x + step * features, features) +
                      @_dot(by_state + row * width, h, width);
      }
      c[unit] = c[unit] / (1 + expf(-gates[1])) + tanhf(gates[2]) / (1 + expf(-gates[0]));
      y[step * width + unit] = tanhf(c[unit]) / (1 + expf(-gates[3]));
    }
    h = y + step * width;
  }
}
)",
                       &kDot};

constexpr Helper kGru{"gru", R"(
static inline void @_gru(const float* x, const float* by_input, const float* by_state, const float* input_bias,
    const float* state_bias, const float* h, float* y, int steps, int features, int width, int reversed) {
  for (int done = 0; done < steps; ++done) {
    const int step = reversed ? steps - 1 - done : done;
    for (int unit = 0; unit < width; ++unit) {
      float driven[3], recurrent[3];
      for (int gate = 0, row = unit; gate < 3; ++gate, row += width) {
        driven[gate] = input_bias[row] + @_dot(by_input + row * features, x + step * features, features);
        recurrent[gate] = state_bias[row] + @_dot(by_state + row * width, h, width);
      }
      const float candidate = tanhf(driven[2] + recurrent[2] / (1 + expf(-driven[0] - recurrent[0])));
      y[step * width + unit] = candidate + (h[unit] - candidate) / (1 + expf(-driven[1] - recurrent[1]));
    }
    h = y + step * width;
  }
}
)",
                      &kDot};

}  // namespace manyfit::portable::c
