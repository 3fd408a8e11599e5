// Vectors made from other sequences. They stand in for views and std::ranges::to, which C++20 lacks.
#pragma once

#include <cstddef>
#include <functional>
#include <numeric>
#include <vector>

namespace manyfit {

/// `value_of(item)` for each item, in order.
template <class T>
std::vector<T> collect(const auto& items, const auto& value_of) {
  std::vector<T> values;
  values.reserve(items.size());
  for (const auto& item : items) values.emplace_back(std::invoke(value_of, item));
  return values;
}

/// The same, of only the items for which `holds` is true.
template <class T>
std::vector<T> collect_if(const auto& items, const auto& holds, const auto& value_of) {
  std::vector<T> values;
  for (const auto& item : items) {
    if (std::invoke(holds, item)) values.emplace_back(std::invoke(value_of, item));
  }
  return values;
}

/// The numbers below `count` for which `holds` is true, rising.
template <class T = size_t>
std::vector<T> indices_where(size_t count, const auto& holds) {
  std::vector<T> found;
  for (T i = 0; i < count; ++i) {
    if (holds(i)) found.push_back(i);
  }
  return found;
}

/// So many numbers, from `first` on.
inline std::vector<size_t> indices(size_t count, size_t first = 0) {
  std::vector<size_t> all(count);
  std::iota(all.begin(), all.end(), first);
  return all;
}

}  // namespace manyfit
