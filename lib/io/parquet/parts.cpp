#include "lib/io/parquet/parts.hpp"

#include <algorithm>
#include <charconv>

#include "lib/core/fail.hpp"
#include "lib/io/cells/text.hpp"

namespace manyfit {
namespace {

namespace fs = std::filesystem;

/// Sorts as the name does, but with its numbers by value.
std::pair<std::string, fs::path> natural_key(const fs::path& path) {
  const std::string name = path.filename().string();
  std::string key;
  for (std::string_view rest = name; !rest.empty();) {
    key += take_while(rest, [](char c) { return !is_digit(c); });
    if (!rest.empty()) key += fmt::format("{:0>20}", take_while(rest, is_digit));
  }
  return {key, path};
}

/// The names of partitions have %2F for a slash, and so on.
std::string unescaped(std::string_view name) {
  std::string text;
  for (size_t i = 0; i < name.size(); ++i) {
    unsigned char byte = 0;
    const char* digits = name.data() + i + 1;
    const bool escape =
        name[i] == '%' && i + 2 < name.size() && std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    text += escape ? static_cast<char>(byte) : name[i];
    if (escape) i += 2;
  }
  repair_as_windows_1252(text);
  return text;
}

Partition partition_named(std::string_view name) {
  const size_t equals = name.find('=');
  const std::string_view value = name.substr(equals + 1);
  return {unescaped(name.substr(0, equals)), value == "__HIVE_DEFAULT_PARTITION__" ? "" : unescaped(value)};
}

void add_parts(const fs::path& folder, const std::vector<Partition>& partitions, std::vector<Source>& parts,
               std::vector<std::string>& others) {
  std::error_code error;
  std::vector<std::pair<std::string, fs::path>> entries;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error))
    entries.push_back(natural_key(entry.path()));
  if (error) refuse("Cannot open {}: {}.", folder.string(), error.message());
  std::ranges::sort(entries);

  for (const auto& [key, path] : entries) {
    std::string name = path.filename().string();
    const bool is_folder = is_directory(path, error);
    if (is_folder && name.find('=') != std::string::npos && name[0] != '.' && name[0] != '=') {
      std::vector<Partition> inner = partitions;
      inner.push_back(partition_named(name));
      add_parts(path, inner, parts, others);
    } else if (!is_folder && is_part(path)) {
      parts.emplace_back(path, partitions);
    } else if (!is_hidden(path)) {
      repair_as_windows_1252(others.emplace_back(std::move(name)));
    }
  }
}

}  // namespace

bool is_part(const fs::path& path) {
  return !is_hidden(path) && is_one_of(path.extension().string(), {".parquet", ".parq", ".pq"});
}

std::vector<Source> list_parts(const fs::path& folder, std::vector<std::string>& others) {
  if (std::error_code absent; exists(folder / "_delta_log", absent)) {
    refuse(
        "{} is a Delta Lake table, whose files also hold rows that were changed or deleted. Save it as plain Parquet.",
        folder.string());
  }
  std::vector<Source> parts;
  add_parts(folder, {}, parts, others);
  return parts;
}

}  // namespace manyfit
