#pragma once

#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace manyfit::cli {

/// What the user gave, as text, by the names of flags and operands. A switch is "true" or "false".
class Arguments {
 public:
  void set(const std::string& name, std::vector<std::string> values);

  bool has(std::string_view name) const;
  std::span<const std::string> all(std::string_view name) const;
  /// The last value, or "" if there is none.
  std::string text(std::string_view name) const;
  bool is_on(std::string_view name) const;
  std::vector<std::filesystem::path> paths(std::string_view name) const;

 private:
  std::map<std::string, std::vector<std::string>, std::less<>> values_;
};

/// " Did you mean X?" for the choice that begins most like `given`, or "" if none does.
std::string did_you_mean(std::string_view given, std::span<const std::string> choices);

}  // namespace manyfit::cli
