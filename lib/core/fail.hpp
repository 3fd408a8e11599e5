#pragma once

#include <functional>
#include <string>
#include <utility>

#include <fmt/format.h>

#include <manyfit/detail/messages.hpp>
#include <manyfit/error.hpp>

namespace manyfit {

[[noreturn]] void throw_marked(std::string_view message, bool blames_input);

/// Throws an InputError: the caller gave something that cannot be used.
template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> message, Args&&... args) {
  throw_marked(fmt::format(message, std::forward<Args>(args)...), true);
}

/// Throws an Error: the input was fine, and the work failed.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw_marked(fmt::format(message, std::forward<Args>(args)...), false);
}

/// Gives a warning or a notice to the caller, if it listens.
template <class... Args>
void tell(const std::function<void(const std::string&)>& notify, fmt::format_string<Args...> message, Args&&... args) {
  if (notify) notify(detail::spell_settings(fmt::format(message, std::forward<Args>(args)...)));
}

using detail::setting;

}  // namespace manyfit
