#include "lib/io/table/tidy_labels.hpp"

#include <fmt/format.h>

#include "lib/core/vectors.hpp"
#include "lib/io/cells/numbers.hpp"
#include "lib/io/cells/text.hpp"

namespace manyfit {
namespace {

/// What the spellings of one value share.
std::string key_of(std::string_view label, LetterCase letter_case) {
  constexpr size_t kShortestWord = 3;
  const size_t point = label.find('.');
  if (point != std::string_view::npos && point > 0 &&
      label.find_first_not_of('0', point + 1) == std::string_view::npos && parse_plain_number(label, '.')) {
    return std::string(label.substr(0, point));
  }
  const bool any_case = is_one_of(label, {"true", "false", "yes", "no"}) ||
                        (letter_case == LetterCase::joins && label.size() >= kShortestWord);
  return any_case ? fold_label(label) : compose_accents(narrow_forms(label));
}

/// Whether the labels are True and False, with some written as 1 and 0.
bool holds_truth_values(const Dictionary& labels, const MissingMarks& missing) {
  bool words = false;
  for (size_t code = 0; code < labels.size(); ++code) {
    const bool word = is_one_of(labels[code], {"true", "false"});
    if (!word && !is_one_of(labels[code], {"1", "0"}) && !missing.among_labels(labels[code])) return false;
    words = words || word;
  }
  return words;
}

enum class Na { missing, doubtful, code };

/// NA is Namibia among codes of two capitals, and North America among regions. Among other capitals it may be either.
Na meaning_of_na(const Dictionary& labels, const MissingMarks& missing) {
  if (!labels.find("NA") || missing.anywhere("NA")) return Na::missing;
  size_t codes = 0;
  size_t pairs = 0;
  bool capitals = true;
  for (size_t code = 0; code < labels.size(); ++code) {
    const std::string_view label = labels[code];
    if (missing.among_labels(label)) continue;
    if (is_one_of(label, {"emea", "apac", "apj", "latam", "mena"})) return Na::code;
    capitals = capitals && std::ranges::all_of(label, [](char c) { return c >= 'A' && c <= 'Z'; }) &&
               !is_one_of(label, {"true", "false", "yes"});
    codes += static_cast<size_t>(label.size() > 1);
    pairs += static_cast<size_t>(label.size() == 2);
  }
  if (!capitals || codes < 2) return Na::missing;
  return pairs == codes ? Na::code : Na::doubtful;
}

void note_near_duplicates(const Column& column, TableData& table) {
  constexpr size_t kMostToCompare = 2000;
  const Dictionary& labels = *column.labels;
  Dictionary seen;
  for (size_t code = 0; code < std::min(labels.size(), kMostToCompare); ++code) {
    std::string key = fold(labels[code]);
    if (key.size() > 1 && key.ends_with('.')) key.pop_back();
    if (const size_t first = seen.intern(key); first != code) {
      table.note({column.name,
                  fmt::format("{} and {} are different categories", excerpt(labels[first]), excerpt(labels[code])),
                  ""});
      return;
    }
  }
}

}  // namespace

void tidy_labels(Column& column, const MissingMarks& missing, LetterCase letter_case, TableData& table) {
  const Dictionary& raw = *column.labels;
  const Na na = meaning_of_na(raw, missing);
  const bool keep_na = na == Na::code || (na == Na::doubtful && letter_case == LetterCase::matters);
  if (na == Na::doubtful && !keep_na)
    table.note({column.name, "NA is a missing value, and not a code", "--categorical"});
  if (keep_na) table.note({column.name, "NA is a code like the others, and not a missing value", "--missing NA"});

  const std::vector<size_t> counts = column.label_counts();
  Dictionary keys;
  std::vector<size_t> commonest;  // for each key, the code of its spelling
  std::vector<double> codes(raw.size(), kMissing);
  const bool truth_values = letter_case == LetterCase::joins && holds_truth_values(raw, missing);
  bool noted = false;
  for (size_t code = 0; code < raw.size(); ++code) {
    if (missing.among_labels(raw[code]) && !(keep_na && raw[code] == "NA")) continue;
    const bool digit = truth_values && is_digit(raw[code][0]);
    const std::string_view truth = raw[code] == "1" ? "true" : "false";
    const size_t key = keys.intern(key_of(digit ? truth : raw[code], letter_case));
    codes[code] = static_cast<double>(key);
    if (key == commonest.size()) {
      commonest.push_back(code);
      continue;
    }
    const std::string_view other = raw[commonest[key]];
    if (!noted && key_of(other, LetterCase::matters) != key_of(raw[code], LetterCase::matters)) {
      table.note({column.name, fmt::format("{} and {} are one category", excerpt(other), excerpt(raw[code])),
                  "--categorical"});
      noted = true;
    }
    if (counts[code] > counts[commonest[key]]) commonest[key] = code;
  }

  auto labels = std::make_shared<Dictionary>();
  const auto final_codes =
      collect<double>(commonest, [&](const size_t code) { return labels->intern(compose_accents(raw[code])); });
  for (double& code : codes) code = code >= 0 ? final_codes[static_cast<size_t>(code)] : kMissing;
  column.cells = column.cells.looked_up(codes);
  column.labels = std::move(labels);
  column.type = ColumnType::category;
  note_near_duplicates(column, table);
}

}  // namespace manyfit
