#include "lib/io/table/infer.hpp"

#include <cmath>
#include <map>
#include <numeric>

#include "lib/core/fail.hpp"
#include "lib/io/cells/numbers.hpp"
#include "lib/io/cells/text.hpp"

namespace manyfit {
namespace {

/// Up to this many different whole numbers may well be codes.
constexpr size_t kFewValues = 12;
/// How many labels are looked at to choose what to try on all of them.
constexpr size_t kSampleLabels = 2000;

size_t sum(const std::vector<size_t>& counts) { return std::accumulate(counts.begin(), counts.end(), size_t{0}); }

template <class Test>
size_t count_sampled(const Dictionary& labels, Test&& test) {
  const size_t step = labels.size() / kSampleLabels + 1;
  size_t count = 0;
  for (size_t code = 0; code < labels.size(); code += step) count += test(labels[code]) ? step : 0;
  return count;
}

/// How much of a column a reading explains.
struct Coverage {
  size_t labels = 0;
  size_t cells = 0;
  size_t stray_labels = 0;
  size_t stray_cells = 0;
  bool fractions = false;

  Coverage(const Reading& reading, const std::vector<size_t>& counts) : stray_labels(reading.strays.size()) {
    for (const size_t code : reading.strays) stray_cells += counts[code];
    for (size_t code = 0; code < counts.size(); ++code) {
      if (std::isnan(reading.values[code])) continue;
      ++labels;
      cells += counts[code];
      fractions = fractions || reading.values[code] != std::floor(reading.values[code]);
    }
  }

  /// Whether the values vary as measurements do, and as a set of codes does not.
  bool measured() const { return fractions || labels > kFewValues || (labels >= 3 && labels == cells); }

  /// Whether the strays look like slips, and not like a part of what the column is meant to hold.
  bool strays_are_slips() const {
    constexpr size_t kFewStrays = 5;
    return measured() && labels > stray_labels &&
           (stray_labels <= kFewStrays || stray_cells * 20 <= cells || (fractions && cells > stray_cells));
  }
};

/// The unit beside most of the numbers. A currency counts even when only a few of them carry it.
std::string common_unit(const Dictionary& labels) {
  std::map<std::string, size_t> counts;
  const size_t numbers = count_sampled(labels, [&](std::string_view label) {
    std::optional<Quantity> found = parse_quantity(label, '.');
    if (!found) found = parse_quantity(label, ',');
    if (found && !found->unit.empty()) counts[found->unit] += labels.size() / kSampleLabels + 1;
    return found.has_value();
  });
  if (counts.empty()) return "";
  const auto& [unit, count] = *std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; });
  return 2 * count > numbers || (is_number_sign(unit) && unit != "%") ? unit : "";
}

[[noreturn]] void refuse_stray(const Column& column, size_t code, ColumnType type, const Origins& origins) {
  refuse(
      "{0}, which otherwise holds {1}s. Correct the cell; or give --missing {2} if it marks a missing value, "
      "--categorical {3} if the column holds labels, or --ignore {3} to leave it out.",
      point_at(column, code, origins), to_string(type), excerpt((*column.labels)[code]), excerpt(column.name));
}

void describe_numbers(const Column& column, const Reading& reading, const Conventions& conventions, TableData& table) {
  const char thousands = reading.way == "." ? ',' : '.';
  const auto contains = [](char mark) {
    return [mark](std::string_view label) {
      return label.find(mark) != std::string_view::npos && looks_like_number(label);
    };
  };
  if (count_sampled(*column.labels, contains(thousands)) > 0) {
    table.note({column.name, fmt::format("'{}' separates thousands", thousands), "--decimal"});
  } else if (reading.way[0] != conventions.decimal) {
    table.note({column.name, fmt::format("'{}' marks decimals", reading.way), "--decimal"});
  }
  if (!column.unit.empty()) {
    table.note({column.name, fmt::format("numbers are read at face value, without {}", excerpt(column.unit)),
                "--categorical"});
  }
}

bool infer_numbers(Column& column, const std::vector<size_t>& counts, const Conventions& conventions,
                   TableData& table) {
  const Dictionary& labels = *column.labels;
  const std::string unit = common_unit(labels);
  const Reading reading = read_numbers(labels, unit, conventions);
  const Coverage coverage(reading, counts);
  const bool words_only =
      coverage.labels == 0 && count_sampled(labels, [&](std::string_view label) {
                                return !conventions.missing.among_labels(label) && !looks_like_number(label);
                              }) > 0;
  const bool named_sizes = !unit.empty() && !is_number_sign(unit) && !coverage.measured();  // 3G, 4G; 36 months
  if (words_only || named_sizes) return false;

  for (size_t code = 0; code < labels.size() && !coverage.fractions; ++code) {
    if (!has_leading_zero(labels[code])) continue;
    table.note({column.name,
                fmt::format("leading zeros, as in {}, make it codes and not numbers", excerpt(labels[code])), ""});
    return false;
  }
  if (!reading.strays.empty()) {
    if (coverage.strays_are_slips()) refuse_stray(column, reading.strays[0], ColumnType::number, table.origins);
    if (coverage.cells > coverage.stray_cells) {
      table.note({column.name,
                  fmt::format("it is not read as numbers, because of {}", excerpt(labels[reading.strays[0]])),
                  "--missing"});
    }
    return false;
  }

  for (size_t code = 0; code < labels.size(); ++code) {
    if (std::isinf(reading.values[code])) {
      refuse("{}, and a network cannot learn from infinity. Correct the cell, or give --missing {} or --ignore {}.",
             point_at(column, code, table.origins), excerpt(labels[code]), excerpt(column.name));
    }
    if (labels.size() <= kSampleLabels && !std::isnan(reading.values[code])) {
      column.spellings.emplace(reading.values[code], labels[code]);
    }
  }
  column.unit = unit;
  describe_numbers(column, reading, conventions, table);
  apply_reading(column, ColumnType::number, reading, table.origins);
  return true;
}

bool infer_dates(Column& column, const std::vector<size_t>& counts, const Conventions& conventions, TableData& table) {
  if (count_sampled(*column.labels, looks_like_date) == 0) return false;
  const Reading reading = read_dates(*column.labels, conventions);
  const Coverage coverage(reading, counts);
  if (!reading.strays.empty()) {
    const std::string_view stray = (*column.labels)[reading.strays[0]];
    if (!reading.way.empty() && looks_like_date(stray)) {
      refuse("{}, whose other dates are read as {}. Write all in one order, and name it with --date-order.",
             point_at(column, reading.strays[0], table.origins), reading.way);
    }
    if (coverage.strays_are_slips()) refuse_stray(column, reading.strays[0], ColumnType::date, table.origins);
    return false;
  }
  apply_reading(column, ColumnType::date, reading, table.origins);
  if (!reading.way.empty() && conventions.date_certainty != Certainty::ordered) {
    table.note({column.name, reading.way == "dmy" ? "the day comes before the month" : "the month comes before the day",
                "--date-order"});
  }
  return true;
}

/// What the spellings of one value share: "1" for "1.0", and "true" for "TRUE".
std::string canonical(std::string_view label) {
  if (is_one_of(label, {"true", "false", "yes", "no"})) return fold(label);
  const size_t point = label.find('.');
  if (point != std::string_view::npos && point > 0 &&
      label.find_first_not_of('0', point + 1) == std::string_view::npos && parse_plain_number(label, '.')) {
    return std::string(label.substr(0, point));
  }
  return compose_accents(label);
}

/// NA is Namibia, or North America, among other codes of two capitals.
bool holds_two_letter_codes(const Dictionary& labels, const MissingMarks& missing) {
  const auto is_code = [](std::string_view label) {
    return label.size() == 2 && std::ranges::all_of(label, [](char c) { return c >= 'A' && c <= 'Z'; });
  };
  return labels.size() > 2 && count_sampled(labels, [&](std::string_view label) {
                                return !is_code(label) && !missing.among_labels(label);
                              }) == 0;
}

void note_near_duplicates(const Column& column, TableData& table) {
  if (column.labels->size() > kSampleLabels) return;
  std::map<std::string, std::string_view> seen;
  for (size_t code = 0; code < column.labels->size(); ++code) {
    const std::string_view label = (*column.labels)[code];
    std::string key = fold(label);
    if (key.size() > 1 && key.ends_with('.')) key.pop_back();
    if (const auto [other, is_new] = seen.emplace(key, label); !is_new) {
      table.note({column.name,
                  fmt::format("{} and {} are kept as different categories", excerpt(other->second), excerpt(label)),
                  ""});
      return;
    }
  }
}

}  // namespace

void learn_conventions(const TableData& table, Conventions& conventions) {
  for (const Column& column : table.columns) {
    if (!column.labels) continue;
    const Dictionary& labels = *column.labels;
    if (conventions.decimal_certainty == Certainty::assumed &&
        2 * count_sampled(labels, looks_like_number) > labels.size()) {
      const size_t commas = count_sampled(labels, [](std::string_view label) { return proven_decimal(label) == ','; });
      const size_t points = count_sampled(labels, [](std::string_view label) { return proven_decimal(label) == '.'; });
      if (commas != points) {
        conventions.decimal = commas > points ? ',' : '.';
        conventions.decimal_certainty = Certainty::proven;
      }
    }
    if (!conventions.date_order && 2 * count_sampled(labels, looks_like_date) > labels.size()) {
      const Reading reading = read_dates(labels, conventions);
      if (!reading.ambiguous && reading.strays.empty()) conventions.date_order = date_order_named(reading.way);
    }
  }
}

void infer_type(Column& column, const Conventions& conventions, TableData& table) {
  const std::vector<size_t> counts = column.label_counts();
  if (infer_numbers(column, counts, conventions, table) || infer_dates(column, counts, conventions, table)) return;
  tidy_labels(column, conventions.missing, table);
  if (is_mostly_unique(column)) column.type = ColumnType::text;
}

void tidy_labels(Column& column, const MissingMarks& missing, TableData& table) {
  const Dictionary& raw = *column.labels;
  const bool keep_na = raw.find("NA") && !missing.anywhere("NA") && holds_two_letter_codes(raw, missing);
  if (keep_na) table.note({column.name, "NA is a code like the others, and not a missing value", "--missing NA"});

  auto labels = std::make_shared<Dictionary>();
  Dictionary keys;
  std::vector<double> codes(raw.size(), kMissing);
  for (size_t code = 0; code < raw.size(); ++code) {
    if (missing.among_labels(raw[code]) && !(keep_na && raw[code] == "NA")) continue;
    codes[code] = keys.intern(canonical(raw[code]));
    if (keys.size() > labels->size()) labels->intern(compose_accents(raw[code]));
  }
  column.cells = column.cells.looked_up(codes);
  column.labels = std::move(labels);
  column.type = ColumnType::category;
  note_near_duplicates(column, table);
}

bool is_mostly_unique(const Column& column) {
  constexpr size_t kFewRows = 10;
  constexpr size_t kManyLabels = 100;
  const size_t present = sum(column.label_counts());
  const size_t distinct = column.labels->size();
  return (present >= kFewRows && 10 * distinct > 9 * present) || (distinct > kManyLabels && 2 * distinct > present);
}

bool is_identifier_name(std::string_view name) {
  const std::string folded = fold(name);
  const bool camel_case = name.size() > 2 && (name.ends_with("Id") || name.ends_with("ID")) &&
                          name[name.size() - 3] >= 'a' && name[name.size() - 3] <= 'z';
  const auto has_id_word = [&](std::string_view joint) {
    return folded.starts_with("id" + std::string(joint)) || folded.ends_with(std::string(joint) + "id");
  };
  return camel_case || std::ranges::any_of(std::initializer_list<std::string_view>{"_", " ", ".", "-"}, has_id_word) ||
         folded.starts_with("unnamed: ") ||
         is_one_of(folded, {"", "#", "id", "idx", "index", "row", "rowid", "rownames", "row.names", "rownumber",
                            "row_number", "row number", "userid", "customerid", "no.", "...1", "__index_level_0__"});
}

bool holds_distinct_integers(const Cells& cells) {
  std::vector<double> values(cells.rows());
  cells.read(0, values);
  if (!std::ranges::all_of(values, [](double value) { return value == std::floor(value); })) return false;
  if (!std::ranges::is_sorted(values)) std::ranges::sort(values);
  return std::ranges::adjacent_find(values) == values.end();
}

}  // namespace manyfit
