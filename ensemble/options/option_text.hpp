// Values of options, as the command line spells them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <manyfit/options.hpp>

#include "lib/core/names.hpp"

namespace manyfit {

constexpr std::string_view kStackSuffix = ".safetensors";

std::optional<double> parse_number(std::string_view text);
/// A/B/C, for members in turn. The path of a stack's file keeps its slashes, from the last text with a bracket on.
std::vector<std::string> split_by_member(std::string_view text);

// Each refuses text of the wrong kind, and names `option` when it does.

void parse(std::string_view option, std::string_view text, bool& value);
void parse(std::string_view option, std::string_view text, int& value);
void parse(std::string_view option, std::string_view text, uint64_t& value);
void parse(std::string_view option, std::string_view text, double& value);
void parse(std::string_view option, std::string_view text, std::string& value);
void parse(std::string_view option, std::string_view text, std::vector<std::string>& names);
void parse(std::string_view option, std::string_view text, std::vector<double>& numbers);
void parse(std::string_view option, std::string_view text, Widths& widths);
void parse(std::string_view option, std::string_view text, std::vector<int64_t>& shape);
void parse(std::string_view option, std::string_view text, HeldOut& rows);
void parse(std::string_view option, std::string_view text, std::filesystem::path& path);
/// Adds one.
void parse(std::string_view option, std::string_view text, std::vector<Vary>& varied);

template <class T>
void parse(std::string_view option, std::string_view text, std::optional<T>& value) {
  T parsed{};
  parse(option, text, parsed);
  value = parsed;
}

template <class T>
void parse(std::string_view option, std::string_view text, PerMember<T>& value) {
  std::vector<T> values;
  for (const std::string& piece : split_by_member(text)) parse(option, piece, values.emplace_back());
  value = std::move(values);
}

/// The reverse of parsing a list of names: a comma within one is written `\,`.
std::string spell_names(const std::vector<std::string>& names);

}  // namespace manyfit
