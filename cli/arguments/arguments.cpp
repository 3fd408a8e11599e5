#include "cli/arguments/arguments.hpp"

#include <algorithm>

#include <manyfit/detail/command_line.hpp>
#include <manyfit/error.hpp>

namespace manyfit::cli {

void Arguments::set(const std::string& name, std::vector<std::string> values) { values_[name] = std::move(values); }

bool Arguments::has(std::string_view name) const { return values_.contains(name); }

std::span<const std::string> Arguments::all(std::string_view name) const {
  const auto found = values_.find(name);
  if (found == values_.end()) return {};
  return found->second;
}

std::string Arguments::text(std::string_view name) const {
  const auto values = all(name);
  return values.empty() ? "" : values.back();
}

bool Arguments::is_on(std::string_view name) const {
  const std::string value = text(name);
  if (value.empty() || value == "false") return false;
  if (value == "true") return true;
  throw InputError(detail::flag_of(name) + " is a switch: it can be true or false, not '" + value + "'.");
}

std::vector<std::filesystem::path> Arguments::paths(std::string_view name) const {
  const auto values = all(name);
  return {values.begin(), values.end()};
}

std::string did_you_mean(std::string_view given, std::span<const std::string> choices) {
  if (const std::string ours = detail::option_known_elsewhere_as(given); std::ranges::count(choices, ours) > 0)
    return " Did you mean " + ours + "?";
  const auto dashes = static_cast<ptrdiff_t>(std::min(given.find_first_not_of('-'), given.size()));
  ptrdiff_t longest = dashes + 2;
  std::string hint;
  for (const std::string& choice : choices) {
    const ptrdiff_t shared = std::ranges::mismatch(given, choice).in1 - given.begin();
    if (shared > longest) {
      longest = shared;
      hint = " Did you mean " + choice + "?";
    }
  }
  return hint;
}

}  // namespace manyfit::cli
