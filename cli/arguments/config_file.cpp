#include "cli/arguments/config_file.hpp"

#include <algorithm>
#include <fstream>
#include <map>
#include <sstream>

#include <fmt/format.h>
#include <toml++/toml.h>

#include <manyfit/error.hpp>

#include "cli/arguments/flags.hpp"
#include "cli/output/text.hpp"

namespace manyfit::cli {
namespace {

[[noreturn]] void refuse_at(const toml::source_region& place, std::string_view cause) {
  throw InputError(fmt::format("Line {} of {}: {}", place.begin.line, place.path ? *place.path : "the file", cause));
}

toml::table read_toml(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file || std::filesystem::is_directory(path)) {
    throw InputError(fmt::format("Cannot read the configuration file '{}'.", path.string()));
  }
  std::stringstream text;  // toml++ seeks in its stream, which a pipe does not allow
  text << file.rdbuf();
  try {
    return toml::parse(text.str(), path.string());
  } catch (const toml::parse_error& error) {
    refuse_at(error.source(), error.description());
  }
}

/// A value as the command line would spell it. An array's items are parted by `separator`, and theirs by commas.
std::string spell(const toml::node& node, std::string_view separator) {
  if (const auto* text = node.as_string()) return text->get();
  if (const auto* whole = node.as_integer()) return std::to_string(whole->get());
  if (const auto* number = node.as_floating_point()) return fmt::format("{}", number->get());
  if (const auto* on = node.as_boolean()) return on->get() ? "true" : "false";
  if (!node.is_array()) refuse_at(node.source(), "a setting is a string, a number, true, false or an array of them.");
  std::vector<std::string> items;
  items.reserve(node.as_array()->size());
  for (const toml::node& item : *node.as_array()) items.push_back(spell(item, ","));
  return items.empty() ? "none" : join(items, separator);
}

/// The entries of a table as NAME=VALUES, in the order in which the file has them.
std::vector<std::string> assignments(const toml::table& table) {
  std::map<toml::source_position, std::string> by_place;
  for (const auto& [key, node] : table)
    by_place[key.source().begin] = fmt::format("{}={}", key.str(), spell(node, "/"));
  std::vector<std::string> values;
  values.reserve(by_place.size());
  for (const auto& [place, text] : by_place) values.push_back(text);
  return values;
}

/// One value for each time that the flag would be given.
std::vector<std::string> values_of(const Flag& flag, const toml::node& node) {
  if (flag.name == "vary" && node.is_table()) return assignments(*node.as_table());
  const toml::array* array = node.as_array();
  if (array == nullptr) return {spell(node, "")};
  if (flag.adds_up) {
    std::vector<std::string> values;
    values.reserve(array->size());
    for (const toml::node& item : *array) {
      values.push_back(flag.takes_columns ? escape_commas(spell(item, "")) : spell(item, ""));
    }
    return values;
  }
  const bool nested = std::any_of(array->begin(), array->end(), [](const toml::node& item) { return item.is_array(); });
  return {spell(node, flag.has_commas && !nested ? "," : "/")};
}

Flags settings_of(const Command& command) {
  Flags settings = command.flags;
  std::erase_if(settings, [](const Flag& flag) { return flag.name == "config"; });
  for (const Operand& operand : command.operands) settings.push_back({operand.name, "", "", "", 0, operand.several});
  return settings;
}

}  // namespace

void add_config_file(const std::filesystem::path& path, const Command& command, Arguments& arguments) {
  const Flags settings = settings_of(command);
  std::vector<std::string> names;
  names.reserve(settings.size());
  for (const Flag& setting : settings) names.push_back(setting.name);

  for (const auto& [key, node] : read_toml(path)) {
    std::string name(key.str());
    std::ranges::replace(name, '-', '_');
    const auto setting = std::ranges::find(settings, name, &Flag::name);
    if (setting == settings.end()) {
      refuse_at(key.source(), fmt::format("{} has no setting '{}'.{}", command.name, name, did_you_mean(name, names)));
    }
    if (!arguments.has(name)) arguments.set(name, values_of(*setting, node));
  }
}

}  // namespace manyfit::cli
