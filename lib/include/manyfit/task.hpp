// What a model is asked to learn, and how its columns are prepared.
#pragma once

#include <array>
#include <functional>
#include <span>
#include <string>
#include <string_view>

namespace manyfit {

enum class Task { regression, classification };

/// `standard`: mean and population standard deviation. `robust`: median and interquartile range. `none`: as it is.
/// `smooth`: robust inputs, which the network then clips smoothly; targets are standard, unless the loss is robust.
enum class Scale { standard, robust, smooth, none };

/// Receives warnings and notices, each a whole sentence. It may be empty.
using Notify = std::function<void(const std::string&)>;

inline std::span<const std::string_view> names_of(Task /*unused*/) {
  static constexpr std::array<std::string_view, 2> kNames{"regression", "classification"};
  return kNames;
}

inline std::span<const std::string_view> names_of(Scale /*unused*/) {
  static constexpr std::array<std::string_view, 4> kNames{"standard", "robust", "smooth", "none"};
  return kNames;
}

}  // namespace manyfit
