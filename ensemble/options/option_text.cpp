#include "ensemble/options/option_text.hpp"

#include <charconv>
#include <concepts>

#include <fast_float/fast_float.h>
#include <fmt/ranges.h>

#include <manyfit/results.hpp>

#include "lib/core/fail.hpp"
#include "lib/core/names.hpp"

namespace manyfit {
namespace {

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

auto read_start(const char* first, const char* last, std::integral auto& value) {
  return std::from_chars(first, last, value);
}

auto read_start(const char* first, const char* last, double& value) {
  return fast_float::from_chars(first, last, value);
}

template <class T>
std::errc read_all(std::string_view text, T& value) {
  text = trimmed(text);
  const auto [end, error] = read_start(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end != text.data() + text.size() ? std::errc::invalid_argument : error;
}

const char* list_hint(std::string_view text) {
  return text.find(',') == std::string_view::npos ? "" : " Where a list is allowed, slashes part its values: 1/2.";
}

/// Rather than a folder, which may be called "runs (old)".
bool is_network(std::string_view piece) {
  const size_t bracket = piece.find('(');
  return piece.starts_with('<') || (bracket != std::string_view::npos && bracket > 0 && piece[bracket - 1] != ' ');
}

template <class T>
void parse_whole(std::string_view option, std::string_view text, T& value) {
  const std::errc error = read_all(text, value);
  if (error == std::errc::result_out_of_range) refuse("{} cannot be {}: that is too large.", option, text);
  if (error != std::errc()) {
    refuse("{} takes a whole number{}, not '{}'.{}", option, std::is_signed_v<T> ? "" : " from 0 up", text,
           list_hint(text));
  }
}

}  // namespace

std::string to_string(const Setting& setting) {
  return std::visit(
      []<class T>(const T& value) -> std::string {
        if constexpr (std::is_same_v<T, Widths>) {
          return value.empty() ? "none" : fmt::format("{}", fmt::join(value, ","));
        } else {
          return fmt::format("{}", value);
        }
      },
      setting);
}

std::optional<double> parse_number(std::string_view text) {
  double value = 0;
  return read_all(text, value) == std::errc() ? std::optional(value) : std::nullopt;
}

std::vector<std::string> split_by_member(std::string_view text) {
  std::vector<std::string> values;
  size_t path_start = 0;
  for (const std::string& piece : split(text, '/')) {
    values.push_back(piece);
    if (trimmed(piece).ends_with(kStackSuffix)) {
      values[path_start] = fmt::format("{}", fmt::join(std::span(values).subspan(path_start), "/"));
      values.resize(++path_start);
    } else if (is_network(piece)) {
      path_start = values.size();
    }
  }
  return values;
}

void parse(std::string_view option, std::string_view text, bool& value) {
  constexpr std::string_view kNames[]{"false", "true"};
  value = find_choice(option, trimmed(text), kNames) == 1;
}

void parse(std::string_view option, std::string_view text, int& value) { parse_whole(option, text, value); }
void parse(std::string_view option, std::string_view text, uint64_t& value) { parse_whole(option, text, value); }

void parse(std::string_view option, std::string_view text, double& value) {
  const auto number = parse_number(text);
  if (!number) refuse("{} takes a number such as 0.01 or 1e-3, not '{}'.{}", option, text, list_hint(text));
  value = *number;
}

void parse(std::string_view /*option*/, std::string_view text, std::string& value) { value = trimmed(text); }

void parse(std::string_view /*option*/, std::string_view text, std::vector<std::string>& names) {
  names.clear();
  if (text.empty()) return;
  for (std::string& piece : split(text, ',')) {
    if (!names.empty() && names.back().ends_with('\\')) {
      names.back().back() = ',';
      names.back() += piece;
    } else {
      names.push_back(std::move(piece));
    }
  }
}

std::string spell_names(const std::vector<std::string>& names) {
  std::string text;
  for (const std::string& name : names) {
    if (&name != names.data()) text += ',';
    for (const char letter : name) text.append(letter == ',' ? "\\" : "").push_back(letter);
  }
  return text;
}

void parse(std::string_view option, std::string_view text, std::vector<double>& numbers) {
  numbers.clear();
  for (const std::string& piece : split(text, ',')) parse(option, piece, numbers.emplace_back());
}

void parse(std::string_view option, std::string_view text, Widths& widths) {
  widths.clear();
  if (trimmed(text) == "none") return;
  for (const std::string& piece : split(text, ',')) {
    if (read_all(piece, widths.emplace_back()) != std::errc()) {
      refuse("{} takes widths such as 64,64, or none for a linear model, not '{}'.", option, text);
    }
  }
}

void parse(std::string_view option, std::string_view text, std::vector<int64_t>& shape) {
  shape.clear();
  for (const std::string& piece : split(text, ',')) {
    if (read_all(piece, shape.emplace_back()) != std::errc())
      refuse("{} takes the sizes of a row's axes, such as 1,8,8, not '{}'.", option, text);
  }
}

void parse(std::string_view /*option*/, std::string_view text, std::filesystem::path& path) { path = text; }

void parse(std::string_view option, std::string_view text, std::vector<Vary>& varied) {
  const size_t equals = text.find('=');
  if (equals == std::string_view::npos) {
    refuse("{} takes NAME=VALUES, such as lr=0.001/0.01 or lr=log:1e-4:1e-1, not '{}'.", option, text);
  }
  varied.push_back({std::string(trimmed(text.substr(0, equals))), std::string(trimmed(text.substr(equals + 1)))});
}

void parse(std::string_view option, std::string_view text, HeldOut& rows) {
  if (text.empty()) refuse("{} takes a file or a fraction such as 0.2.", option);
  const auto fraction = parse_number(text);
  rows = fraction ? HeldOut(*fraction) : HeldOut(std::filesystem::path(text), rows.read_options);
}

}  // namespace manyfit
