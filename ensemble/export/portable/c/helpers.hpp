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

constexpr Helper kArgmax{"argmax", R"(
static inline void @(const double* x, long long* y, int runs, int run) {
  for (; runs > 0; --runs, x += run, ++y) {
    *y = 0;
    for (int i = 1; i < run; ++i) if (x[i] > x[*y]) *y = i;
  }
}
)"};

constexpr Helper kSoftmax{"softmax", R"(
static inline void @(const float* x, float* y, int runs, int run) {
  for (; runs > 0; --runs, x += run, y += run) {
    float largest = x[0], sum = 0.0f;
    for (int i = 1; i < run; ++i) if (x[i] > largest) largest = x[i];
    for (int i = 0; i < run; ++i) sum += y[i] = expf(x[i] - largest);
    for (int i = 0; i < run; ++i) y[i] /= sum;
  }
}
)"};

constexpr Helper kSort{"sort", R"(
static inline void @(const float* x, float* y, int runs, int run) {
  for (; runs > 0; --runs, x += run, y += run) {
    for (int i = 0; i < run; ++i) {
      int place = i;
      for (; place > 0 && y[place - 1] > x[i]; --place) y[place] = y[place - 1];
      y[place] = x[i];
    }
  }
}
)"};

constexpr Helper kNormalize{"normalize", R"(
static inline void @(const float* x, float* y, int width) {
  float mean = 0.0f, squares = 0.0f;
  for (int i = 0; i < width; ++i) mean += x[i];
  mean /= (float)width;
  for (int i = 0; i < width; ++i) squares += (x[i] - mean) * (x[i] - mean);
  const float factor = 1.0f / sqrtf(squares / (float)width + 1e-5f);
  for (int i = 0; i < width; ++i) y[i] = (x[i] - mean) * factor;
}
)"};

/// The inner loop has no sum across it, so compilers vectorise it without -ffast-math.
constexpr Helper kDense{"dense", R"(
static inline void @(const float* x, const float* matrix, const float* bias, float* y, int inputs,
    int outputs) {
  for (int j = 0; j < outputs; ++j) y[j] = bias[j];
  for (int i = 0; i < inputs; ++i, matrix += outputs) {
    const float factor = x[i];
    for (int j = 0; j < outputs; ++j) y[j] += factor * matrix[j];
  }
}
)"};

constexpr Helper kWaves{"waves", R"(
static inline void @(const float* x, const float* frequency, const float* phase, const float* mixing,
    float* y, int width, int mixtures, int waves) {
  for (int i = 0; i < width; ++i, y += mixtures, mixing += mixtures * waves) {
    for (int k = 0; k < mixtures; ++k) y[k] = 0.0f;
    for (int j = 0; j < waves; ++j) {
      const float wave = cosf(x[i] * frequency[i * waves + j] + phase[i * waves + j]);
      for (int k = 0; k < mixtures; ++k) y[k] += wave * mixing[k * waves + j];
    }
  }
}
)"};

}  // namespace manyfit::portable::c
