#include <algorithm>

#include <manyfit/detail/messages.hpp>

#include "lib/core/fail.hpp"

namespace manyfit {
namespace {

std::string as_designator(std::string_view name, std::string_view value) {
  if (value.empty()) return fmt::format("`.{}`", name);
  if (value.front() == '\'') return fmt::format(R"(`.{} = {{"{}"}}`)", name, value.substr(1, value.size() - 2));
  if (const size_t equals = value.find('='); name == "vary" && equals != std::string_view::npos)
    return fmt::format(R"(`.vary = {{{{"{}", "{}"}}}}`)", value.substr(0, equals), value.substr(equals + 1));
  const bool is_literal =
      value == "true" || value == "false" || (value.back() >= '0' && value.back() <= '9' && value[0] <= '9');
  return fmt::format("`.{0} = {1}{2}{1}`", name, is_literal ? "" : "\"", value);
}

detail::Speller front_end = as_designator;

std::string respelled(std::string_view message, const auto& spell) {
  constexpr std::string_view kOpen = "⟦";
  constexpr std::string_view kClose = "⟧";
  std::string text;
  for (size_t close = 0; (close = message.find(kClose)) != std::string_view::npos;
       message.remove_prefix(close + kClose.size())) {
    const size_t open = message.rfind(kOpen, close);
    if (open == std::string_view::npos) {
      text += message.substr(0, close + kClose.size());
      continue;
    }
    const std::string_view inside = message.substr(open + kOpen.size(), close - open - kOpen.size());
    const size_t equals = inside.find('=');
    text += message.substr(0, open);
    text += spell(inside.substr(0, equals), equals == std::string_view::npos ? "" : inside.substr(equals + 1));
  }
  return text.append(message);
}

}  // namespace

Error::Error(const std::string& message) : runtime_error(detail::spell_settings(message)) {
  const auto names = std::make_shared<std::vector<std::string>>();
  respelled(message, [&](std::string_view name, std::string_view /*value*/) {
    if (std::ranges::count(*names, name) == 0) names->emplace_back(name);
    return "";
  });
  settings_ = names;
}

void detail::spell_settings_with(Speller speller) { front_end = speller; }

std::string detail::spell_settings(std::string_view message) { return respelled(message, front_end); }

std::string detail::setting(std::string_view name, std::string_view value) {
  return fmt::format("⟦{}{}{}⟧", name, value.empty() ? "" : "=", value);
}

}  // namespace manyfit
