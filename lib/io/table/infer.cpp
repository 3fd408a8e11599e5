#include "lib/io/table/infer.hpp"

#include <array>
#include <cmath>
#include <map>
#include <set>

#include "lib/core/fail.hpp"
#include "lib/io/cells/durations.hpp"
#include "lib/io/cells/numbers.hpp"
#include "lib/io/cells/text.hpp"
#include "lib/io/table/identifiers.hpp"
#include "lib/io/table/tidy_labels.hpp"

namespace manyfit {
namespace {

/// Up to this many different whole numbers may well be codes.
constexpr size_t kFewValues = 12;
/// How many labels are looked at to choose what to try on all of them.
constexpr size_t kSampleLabels = 2000;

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
  constexpr size_t kTopRows = 5;
  const size_t row = first_row_with(column, code);
  const bool tops_a_file = row < kTopRows && origins.locate(row).starts_with("line");
  refuse(
      "{0}, which otherwise holds {1}s. Correct the cell; or give ⟦missing={2}⟧ if it marks a missing value, "
      "⟦categorical={3}⟧ if the column holds labels, or ⟦ignore={3}⟧ to leave it out.{4}",
      point_at(column, code, origins), to_string(type), as_argument((*column.labels)[code]), as_argument(column.name),
      tops_a_file ? kAdviceToSkip : "");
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

bool has_word(std::string_view name, std::initializer_list<std::string_view> words) {
  for (size_t start = 0, end = 0; start < name.size(); start = end + static_cast<size_t>(end == start)) {
    // A word ends at anything but a letter, and at a capital after a small letter.
    for (end = start; end < name.size() && is_letter(name[end]); ++end) {
      if (end > start && name[end] != to_lower(name[end]) && name[end - 1] == to_lower(name[end - 1])) break;
    }
    if (is_one_of(name.substr(start, end - start), words)) return true;
  }
  return false;
}

/// 20240131 is a date if the name says so, or if more numbers are dates than chance or a counter would give.
void infer_digit_dates(Column& column, TableData& table) {
  std::array<double, Cells::kTileRows> tile{};
  const std::span<double> head = std::span(tile).first(std::min(tile.size(), column.cells.rows()));
  all_gather(column.cells).read(0, head);
  std::set<double> days;
  for (const double value : head) {
    if (std::isnan(value)) continue;
    if (!date_in_digits(value)) return;
    days.insert(value);
  }
  if (days.empty() || is_identifier_name(column.name)) return;
  const bool varied = days.size() > kFewValues && *days.rbegin() - *days.begin() > 31;
  if (!varied && !has_word(column.name, {"date", "day", "dt", "datum", "fecha", "yyyymmdd"})) return;
  if (read_digits_as_dates(column))
    table.note({column.name, fmt::format("numbers such as {:.0f} are dates", *days.begin()), "--categorical"});
}

bool infer_numbers(Column& column, const std::vector<size_t>& counts, const Conventions& conventions,
                   TableData& table) {
  const Dictionary& labels = *column.labels;
  const auto starts_as_number = [](std::string_view label) {
    return parse_quantity(label, '.') || parse_quantity(label, ',');
  };
  if (labels.size() > kSampleLabels && count_sampled(labels, starts_as_number) == 0) return false;
  const std::string unit = common_unit(labels);
  const Reading reading = read_numbers(labels, unit, conventions);
  const Coverage coverage(reading, counts);
  const bool words_only =
      coverage.labels == 0 && count_sampled(labels, [&](std::string_view label) {
                                return !conventions.missing.among_labels(label) && !looks_like_number(label);
                              }) > 0;
  const bool named_sizes = !unit.empty() && !is_number_sign(unit) && !coverage.measured();  // 3G, 4G; 36 months
  if (words_only || named_sizes) return false;

  // Codes that never repeat would be left out, which only their name can justify.
  const bool padded_numbers = is_mostly_unique(column) && !is_identifier_name(column.name) &&
                              !has_word(column.name, {"zip", "zipcode", "postcode", "plz", "code", "phone", "fips"});
  for (size_t code = 0; code < labels.size() && !coverage.fractions && !padded_numbers; ++code) {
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
      refuse("{}, and a network cannot learn from infinity. Correct the cell, or give ⟦missing={}⟧ or ⟦ignore={}⟧.",
             point_at(column, code, table.origins), as_argument(labels[code]), as_argument(column.name));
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
      refuse("{}, whose other dates are read as {}. Write all in one order, and name it with ⟦date_order⟧.",
             point_at(column, reading.strays[0], table.origins), reading.way);
    }
    if (coverage.strays_are_slips()) refuse_stray(column, reading.strays[0], ColumnType::date, table.origins);
    return false;
  }
  const std::string first_label((*column.labels)[0]);
  apply_reading(column, ColumnType::date, reading, table.origins);
  if (!reading.way.empty() && conventions.date_certainty != Certainty::ordered) {
    const char* const order =
        reading.way == "dmy" ? "the day comes before the month" : "the month comes before the day";
    table.note({column.name, reading.way == "ymd" ? "the year comes first" : order, "--date-order"});
  }
  if (is_month_and_short_year(first_label))
    table.note(
        {column.name, fmt::format("the number in {} is a year, not a day", excerpt(first_label)), "--categorical"});
  return true;
}

/// Comes first, because "45 min" among "1 h 5 min" would be a slip among numbers, and 25:10:00 one among times of day.
bool infer_durations(Column& column, const std::vector<size_t>& counts, const Conventions& conventions,
                     TableData& table) {
  const Dictionary& labels = *column.labels;
  const auto is_duration = [](std::string_view label) { return parse_duration(label).has_value(); };
  if (count_sampled(labels, is_duration) == 0) return false;
  const std::string unit(kDurationUnit);
  const Reading reading = read_numbers(labels, unit, conventions);
  const Coverage coverage(reading, counts);
  // One that is nothing else proves it: 5m and 3d may be metres and codes.
  size_t proof = 0;
  for (; proof < labels.size(); ++proof) {
    const std::string_view label = labels[proof];
    if (!std::isnan(reading.values[proof]) && !looks_like_date(label) && !parse_quantity(label, '.')) break;
  }
  if (proof == labels.size() || !coverage.measured()) return false;
  if (!reading.strays.empty()) {
    if (coverage.strays_are_slips()) refuse_stray(column, reading.strays[0], ColumnType::number, table.origins);
    return false;
  }
  table.note({column.name,
              fmt::format("it holds durations: {} is {} seconds", excerpt(labels[proof]), reading.values[proof]),
              "--categorical"});
  column.unit = unit;
  apply_reading(column, ColumnType::number, reading, table.origins);
  return true;
}

void infer_type(Column& column, const Conventions& conventions, TableData& table) {
  const std::vector<size_t> counts = column.label_counts();
  if (infer_durations(column, counts, conventions, table)) return;
  if (infer_numbers(column, counts, conventions, table) || infer_dates(column, counts, conventions, table)) return;
  // Identifiers are many, and not worth tidying.
  const bool identifiers = column.labels->size() > kSampleLabels && is_mostly_unique(column);
  if (!identifiers) tidy_labels(column, conventions.missing, LetterCase::joins, table);
  column.type = identifiers || is_mostly_unique(column) ? ColumnType::text : ColumnType::category;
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
      if (!reading.ambiguous && reading.strays.empty() && reading.way != "ymd")
        conventions.date_order = date_order_named(reading.way);
    }
  }
}

void infer_types(TableData& table, size_t first, const Conventions& conventions, const ReadOptions& options) {
  const NameIndex names = table.index();
  const std::vector<size_t> categorical = names.require_all(options.categorical, "⟦categorical⟧");
  std::vector<size_t> ignored = names.require_all(options.ignore, "⟦ignore⟧");
  if (!options.id.empty()) ignored.push_back(names.require(options.id, "⟦id⟧"));
  for (size_t i = first; i < table.columns.size(); ++i) {
    Column& column = table.columns[i];
    if (std::ranges::find(categorical, i) != categorical.end()) {
      if (column.labels) tidy_labels(column, conventions.missing, LetterCase::matters, table);
      continue;
    }
    try {
      if (column.labels) infer_type(column, conventions, table);
      if (column.type == ColumnType::number && column.unit.empty()) infer_digit_dates(column, table);
    } catch (const InputError&) {
      if (std::ranges::find(ignored, i) == ignored.end()) throw;
      column.type = ColumnType::text;
    }
  }
}

}  // namespace manyfit
