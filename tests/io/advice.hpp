// Runs the program on a file, and does what its refusals say.
#pragma once

#include <regex>
#include <string>

#include <nlohmann/json.hpp>

#include "tests/cli/shell.hpp"
#include "tests/support/catch.hpp"

namespace manyfit::test {

/// What the first group of `pattern` finds in the refusal of a command.
inline std::string advice_of(const Shell& shell, const std::string& command, const std::string& pattern) {
  const Outcome refusal = shell.run(command);
  INFO(command << "\n" << refusal.err);
  REQUIRE(refusal.status == 2);
  std::smatch match;
  REQUIRE(std::regex_search(refusal.err, match, std::regex(pattern)));
  return match[1];
}

/// "60: a:number b:category/2": the rows, and each column with its type and any count of categories.
inline std::string outline(const Shell& shell, const std::string& arguments) {
  const nlohmann::json table = nlohmann::json::parse(shell.output_of("manyfit inspect --json " + arguments));
  std::string text = table.at("rows").dump() + ":";
  for (const nlohmann::json& column : table.at("columns")) {
    text += " " + column.at("name").get<std::string>() + ":" + column.at("type").get<std::string>();
    if (column.at("type") == "category") text += "/" + column.at("distinct").dump();
  }
  return text;
}

}  // namespace manyfit::test
