#pragma once

#include <utility>

#include <fmt/format.h>

#include <manyfit/error.hpp>

namespace manyfit {

/// Throws an InputError: the caller gave something that cannot be used.
template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> message, Args&&... args) {
  throw InputError(fmt::format(message, std::forward<Args>(args)...));
}

/// Throws an Error: the input was fine, and the work failed.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw Error(fmt::format(message, std::forward<Args>(args)...));
}

}  // namespace manyfit
