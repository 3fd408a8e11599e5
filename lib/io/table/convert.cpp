#include "lib/io/table/convert.hpp"

#include <array>
#include <cmath>
#include <unordered_map>

#include <manyfit/detail/command_line.hpp>

#include "lib/core/fail.hpp"
#include "lib/core/names.hpp"
#include "lib/io/cells/durations.hpp"
#include "lib/io/cells/numbers.hpp"
#include "lib/io/cells/text.hpp"
#include "lib/io/table/identifiers.hpp"

namespace manyfit {
namespace {

constexpr std::array<std::string_view, 3> kDateOrders{"dmy", "mdy", "ymd"};

template <class Parse>
Reading read_labels(const Dictionary& labels, const MissingMarks& missing, Parse&& parse) {
  Reading reading{std::vector<double>(labels.size(), kMissing), {}};
  for (size_t code = 0; code < labels.size(); ++code) {
    const std::string_view label = trim(labels[code]);
    if (missing.anywhere(label)) continue;
    if (const std::optional<double> value = parse(label)) {
      if (!missing.matches(*value)) reading.values[code] = *value;
    } else if (!missing.among_numbers(label)) {
      reading.strays.push_back(code);
    }
  }
  return reading;
}

std::optional<size_t> first_difference(const Reading& a, const Reading& b) {
  const auto same = [](double x, double y) { return x == y || (std::isnan(x) && std::isnan(y)); };
  const auto at = std::ranges::mismatch(a.values, b.values, same).in1;
  return at == a.values.end() ? std::nullopt : std::optional<size_t>(at - a.values.begin());
}

Reading read_in(const Dictionary& labels, const Conventions& conventions, DateOrder order) {
  return read_labels(labels, conventions.missing, [&](std::string_view label) { return parse_date(label, order); });
}

/// NaN if it has no values.
double span_of(const Reading& reading) {
  double low = kMissing;
  double high = kMissing;
  for (const double value : reading.values) {
    low = std::fmin(low, value);
    high = std::fmax(high, value);
  }
  return high - low;
}

Reading read_year_last(const Dictionary& labels, const Conventions& conventions) {
  const DateOrder usual_order = conventions.date_order.value_or(DateOrder::dmy);
  const DateOrder other_order = usual_order == DateOrder::dmy ? DateOrder::mdy : DateOrder::dmy;
  Reading best = read_in(labels, conventions, usual_order);
  Reading other = read_in(labels, conventions, other_order);
  if (const std::optional<size_t> difference = first_difference(best, other)) {
    best.way = kDateOrders.at(static_cast<size_t>(usual_order));
    other.way = kDateOrders.at(static_cast<size_t>(other_order));
    // Nobody who writes dates with points puts the month first.
    const bool points = labels[*difference].substr(0, 3).find('.') != std::string_view::npos;
    const bool tie = best.strays.size() == other.strays.size();
    if (tie && !points && !conventions.date_order) best.ambiguous = difference;
    best.assumed = tie && !points && conventions.date_certainty != Certainty::ordered;
    const bool other_wins = tie ? points && other_order == DateOrder::dmy : other.strays.size() < best.strays.size();
    if (other_wins && conventions.date_certainty != Certainty::ordered) best = std::move(other);
  }
  if (best.strays.empty()) return best;
  Reading clock = read_in(labels, conventions, DateOrder::clock);
  return clock.strays.size() < best.strays.size() ? clock : best;
}

/// Between numbers and dates, only a column without any value can change sides.
void refuse_other_kind(const Column& column, const Schema::Column& trained, const Origins& origins) {
  const size_t row = all_gather(column.cells).find([](double value) { return !std::isnan(value); });
  if (row == column.cells.rows()) return;
  refuse("{} has a {} in column {}, which held {}s in training.", capitalised(origins.locate(row)),
         to_string(column.type), excerpt(column.name), to_string(trained.type));
}

/// Numbers that were typed without the model at hand may have another unit than training's, or none.
void compare_units(const Column& column, const Schema::Column& trained, std::vector<Guess>* guesses) {
  if (column.unit == trained.unit || trained.unit.empty()) return;
  if (!column.unit.empty()) {
    refuse("Column {} is in {}, and was in {} in training. Convert its numbers.", excerpt(column.name),
           excerpt(column.unit), excerpt(trained.unit));
  }
  // A spreadsheet that loses the format of 12% leaves 0.12.
  const auto is_fraction = [](double value) { return value != 0 && std::abs(value) < 1; };
  if (trained.unit == "%" && guesses != nullptr && all_gather(column.cells).find(is_fraction) < column.cells.rows())
    guesses->push_back({column.name, "it was in '%' in training, so a bare 0.5 is read as 0.5%, and not as 50%", ""});
}

/// Spreadsheets count days from 1900 or from 1904, and the number does not say which.
bool is_day_count(std::string_view label) {
  const double days = parse_plain_number(label, '.').value_or(parse_plain_number(label, ',').value_or(0));
  return days > 10'000 && days < 80'000;
}

/// Training may have had 1 and 0 where the new file spells them out.
void accept_truth_values(const Dictionary& labels, Reading& reading) {
  std::erase_if(reading.strays, [&](size_t code) {
    if (!is_one_of(labels[code], {"true", "false"})) return false;
    reading.values[code] = is_one_of(labels[code], {"true"}) ? 1 : 0;
    return true;
  });
}

/// pandas writes 20240131.0 in a column that has a gap.
void accept_digit_dates(const Dictionary& labels, Reading& reading) {
  std::erase_if(reading.strays, [&](size_t code) {
    reading.values[code] = date_in_digits(parse_plain_number(labels[code], '.').value_or(0)).value_or(kMissing);
    return !std::isnan(reading.values[code]);
  });
}

}  // namespace

std::optional<DateOrder> date_order_named(std::string_view name) {
  if (name.empty()) return std::nullopt;
  return static_cast<DateOrder>(find_choice("⟦date_order⟧", name, kDateOrders));
}

Conventions conventions_of(const ReadOptions& options, const Schema* schema) {
  std::vector<std::string> marks = options.missing;
  if (schema != nullptr) marks.insert(marks.end(), schema->missing.begin(), schema->missing.end());
  Conventions conventions{MissingMarks(marks)};
  if (!options.decimal.empty()) {
    const bool comma = is_one_of(options.decimal, {",", "comma"});
    if (!comma && !is_one_of(options.decimal, {".", "point", "dot"})) {
      refuse("⟦decimal⟧ cannot be {}: choose '.' or ','.", excerpt(options.decimal));
    }
    conventions.decimal = comma ? ',' : '.';
    conventions.decimal_certainty = Certainty::ordered;
  }
  conventions.date_order = date_order_named(options.date_order);
  if (conventions.date_order) conventions.date_certainty = Certainty::ordered;
  return conventions;
}

Reading read_numbers(const Dictionary& labels, const std::string& unit, const Conventions& conventions) {
  if (unit == kDurationUnit) return read_labels(labels, conventions.missing, parse_duration);
  const auto read_with = [&](char decimal) {
    Reading reading = read_labels(labels, conventions.missing, [&](std::string_view label) -> std::optional<double> {
      const std::optional<Quantity> found = parse_quantity(label, decimal);
      const bool fits = found && (found->unit.empty() || found->unit == unit ||
                                  (unit.empty() && found->unit != "%" && is_number_sign(found->unit)));
      return fits ? std::optional(found->value) : std::nullopt;
    });
    reading.way = decimal;
    return reading;
  };
  Reading usual = read_with(conventions.decimal);
  if (conventions.decimal_certainty == Certainty::ordered) return usual;
  Reading other = read_with(conventions.decimal == '.' ? ',' : '.');
  if (other.strays.size() != usual.strays.size()) return other.strays.size() < usual.strays.size() ? other : usual;

  // Only thousands can be read both ways. Commas between cells, or dollars, show the English convention.
  const std::optional<size_t> difference = first_difference(usual, other);
  const bool continental = is_one_of(unit, {"€", "kr", "kr.", "zł", "Kč", "R$"});
  const bool english = conventions.comma_delimited || unit == "$" || unit == "£";
  if (difference && conventions.decimal_certainty == Certainty::assumed && !english &&
      (conventions.semicolons || continental || labels[*difference].find(',') != std::string_view::npos)) {
    usual.ambiguous = difference;
  }
  return usual;
}

Reading read_dates(const Dictionary& labels, Conventions conventions) {
  const bool told = conventions.date_order == DateOrder::ymd;
  const bool ordered = conventions.date_certainty == Certainty::ordered;
  if (told) {
    conventions.date_order.reset();
    conventions.date_certainty = Certainty::assumed;
  }
  Reading year_last = read_year_last(labels, conventions);
  size_t example = 0;
  while (example < labels.size() && !may_start_with_short_year(labels[example])) ++example;
  if (conventions.date_order || example == labels.size()) return year_last;

  Reading year_first = read_in(labels, conventions, DateOrder::ymd);
  year_first.way = "ymd";
  year_first.assumed = told && !ordered && year_last.strays.empty();
  if (told && (ordered || year_first.strays.size() <= year_last.strays.size())) return year_first;
  if (!year_first.strays.empty() || (year_last.way.empty() && year_last.strays.empty() && labels[example][2] == '.'))
    return year_last;
  if (std::isnan(span_of(year_last))) return year_first;
  // Nearly every 25/01/23 can be read from either end, but days that are taken for years scatter over decades.
  const bool dashes = labels[example][2] == '-';
  const double gain = span_of(year_last) - span_of(year_first);
  if (gain < 0 || (gain == 0 && !dashes && year_last.strays.empty())) return year_last;
  year_first.ambiguous = example;
  return year_first;
}

bool read_digits_as_dates(Column& column) {
  const auto is_no_date = [](double value) { return !std::isnan(value) && !date_in_digits(value); };
  if (all_gather(column.cells).find(is_no_date) < column.cells.rows()) return false;
  column.cells = column.cells.transformed([](double value) { return date_in_digits(value).value_or(kMissing); });
  column.type = ColumnType::date;
  column.spellings.clear();
  return true;
}

size_t first_row_with(const Column& column, size_t code) {
  return all_gather(column.cells).find([&](double value) { return value == static_cast<double>(code); });
}

std::string point_at(const Column& column, size_t code, const Origins& origins) {
  const size_t row = first_row_with(column, code);
  return fmt::format("{} has {} in column {}", capitalised(origins.locate(row)), excerpt((*column.labels)[code]),
                     excerpt(column.name));
}

std::string as_argument(std::string_view text) {
  constexpr size_t kLongest = 500;
  const std::string shown = excerpt(text);
  const bool faithful = shown == fmt::format("'{}'", text) && text.find('\'') == std::string_view::npos;
  return faithful || text.size() > kLongest ? shown : detail::quoted_for_shell(text);
}

void apply_reading(Column& column, ColumnType type, const Reading& reading, const Origins& origins) {
  if (reading.ambiguous && type == ColumnType::number) {
    refuse("{}, and nothing shows whether its {} marks decimals or thousands. Give ⟦decimal=,⟧ or ⟦decimal=.⟧",
           point_at(column, *reading.ambiguous, origins),
           (*column.labels)[*reading.ambiguous].find(',') == std::string_view::npos ? "point" : "comma");
  }
  if (reading.ambiguous && reading.way == "ymd") {
    refuse("{}, and nothing shows whether the year comes first or last. Give ⟦date_order=ymd⟧, dmy or mdy.",
           point_at(column, *reading.ambiguous, origins));
  }
  if (reading.ambiguous) {
    refuse("{}, and nothing shows whether the day or the month comes first. Give ⟦date_order=dmy⟧ or ⟦date_order=mdy⟧.",
           point_at(column, *reading.ambiguous, origins));
  }
  column.cells = column.cells.looked_up(reading.values);
  column.labels.reset();
  column.type = type;
  if (type == ColumnType::date) column.date_order = reading.way;
}

void apply_missing_marks(Column& column, const MissingMarks& missing) {
  if (column.type != ColumnType::number || !missing.has_numbers()) return;
  column.cells = column.cells.transformed([&](double value) { return missing.matches(value) ? kMissing : value; });
}

Column as_categories(Column column) {
  if (column.labels) return column;
  auto labels = std::make_shared<Dictionary>();
  std::unordered_map<double, uint32_t> codes;
  const auto code_of = [&](double value) -> double {
    if (std::isnan(value)) return kMissing;
    const auto [entry, is_new] = codes.try_emplace(value);
    if (is_new)
      entry->second = labels->intern(column.type == ColumnType::date ? format_date(value) : column.spell(value));
    return entry->second;
  };
  // Codes are given in the order of the rows, so every rank must meet the others' values.
  if (column.cells.starts() != nullptr)
    all_gather(column.cells).for_each([&](size_t /*row*/, double value) { code_of(value); });
  column.cells = column.cells.transformed(code_of);
  column.labels = std::move(labels);
  column.type = ColumnType::category;
  return column;
}

Column as_trained(Column column, const Schema::Column& trained, Conventions conventions, const Origins& origins,
                  std::vector<Guess>* guesses) {
  if (trained.type == ColumnType::category || trained.type == ColumnType::text) return as_categories(std::move(column));
  if (!column.labels) {
    if (column.type == ColumnType::number && trained.type == ColumnType::date) read_digits_as_dates(column);
    if (column.type != trained.type) refuse_other_kind(column, trained, origins);
    compare_units(column, trained, guesses);
    column.unit = trained.unit;
    column.type = trained.type;
    return column;
  }

  if (!conventions.date_order) conventions.date_order = date_order_named(trained.date_order);
  const bool numbers = trained.type == ColumnType::number;
  Reading reading =
      numbers ? read_numbers(*column.labels, trained.unit, conventions) : read_dates(*column.labels, conventions);
  if (numbers && trained.unit.empty()) accept_truth_values(*column.labels, reading);
  if (!numbers) accept_digit_dates(*column.labels, reading);
  if (!reading.strays.empty() && !numbers && is_day_count((*column.labels)[reading.strays[0]])) {
    refuse(
        "{}, which held dates in training. If a spreadsheet wrote its count of days, format the column as dates and "
        "save it again.",
        point_at(column, reading.strays[0], origins));
  }
  if (!reading.strays.empty()) {
    refuse("{}, which held {}s{} in training. Correct the cell, or give ⟦missing={}⟧ if it marks a missing value{}.",
           point_at(column, reading.strays[0], origins), to_string(trained.type),
           trained.unit.empty() ? "" : " in " + excerpt(trained.unit), as_argument((*column.labels)[reading.strays[0]]),
           numbers || reading.way.empty() ? "" : fmt::format(", or ⟦date_order⟧ if the dates are not {}", reading.way));
  }
  apply_reading(column, trained.type, reading, origins);
  column.unit = trained.unit;
  if (reading.assumed && guesses != nullptr) {
    guesses->push_back({column.name,
                        fmt::format("its dates can be read two ways, and are read as {}, as in training", reading.way),
                        "--date-order"});
  }
  return column;
}

Cells append_labels(const Column& part, Dictionary& labels) {
  std::vector<double> codes(part.labels->size());
  for (size_t code = 0; code < codes.size(); ++code) codes[code] = labels.intern((*part.labels)[code]);
  return part.cells.looked_up(codes);
}

TableData concatenate(std::vector<TableData> parts) {
  if (parts.empty()) return {};
  parts.front().ids = joined_ids(parts);
  TableData all = std::move(parts.front());
  const std::span<const TableData> rest = std::span(parts).subspan(1);
  size_t rows = all.rows();
  for (const TableData& part : rest) {
    all.origins.append(part.origins, rows);
    rows += part.rows();
    if (!part.row_shape.empty() && part.row_shape != all.row_shape) all.unlike_row_shape = part.row_shape;
    for (const Guess& guess : part.guesses) all.note(guess);
  }
  for (size_t i = 0; i < all.columns.size() && !rest.empty(); ++i) {
    Column& column = all.columns[i];
    const auto labels = column.labels ? std::make_shared<Dictionary>(*column.labels) : nullptr;
    for (const TableData& part : rest) {
      const Column& more = part.columns[i];
      if (static_cast<bool>(more.labels) != static_cast<bool>(labels)) {
        refuse("Column {} holds numbers in one file and text in another.", excerpt(column.name));
      }
      column.cells.append(labels ? append_labels(more, *labels) : more.cells);
    }
    column.labels = labels;
  }
  return all;
}

}  // namespace manyfit
