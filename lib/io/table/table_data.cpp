#include "lib/io/table/table_data.hpp"

#include <cmath>
#include <iterator>
#include <utility>

#include "lib/core/fail.hpp"
#include "lib/core/names.hpp"
#include "lib/core/vectors.hpp"
#include "lib/devices/world.hpp"
#include "lib/io/cells/numbers.hpp"
#include "lib/io/cells/text.hpp"

namespace manyfit {
namespace {

bool has_no_names(const std::vector<std::string>& names) {
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i] != positional_name(i)) return false;
  }
  return !names.empty();
}

std::string_view header_advice(const std::vector<std::string>& names) {
  if (has_no_names(names)) return " If its first row holds names, give ⟦header=true⟧.";
  // A title that is padded with delimiters names only the first columns.
  const bool padded = !names.empty() && names.back() == positional_name(names.size() - 1);
  return padded ? " If the names stand further down, ⟦skip_rows⟧ passes over the lines above them." : "";
}

}  // namespace

std::vector<size_t> Column::label_counts() const {
  std::vector<size_t> counts(labels->size());
  all_gather(cells).for_each([&](size_t /*row*/, double code) {
    if (!std::isnan(code)) ++counts[static_cast<size_t>(code)];
  });
  return counts;
}

std::string Column::spell(double number) const {
  if (const auto known = spellings.find(number); known != spellings.end()) return known->second;
  // A class that came late in the file is written like the early ones: 2.0 after 0.0 and 1.0.
  const std::string_view example = spellings.empty() ? std::string_view() : spellings.begin()->second;
  if (const size_t point = example.find('.'); point != std::string_view::npos) {
    std::string alike = fmt::format("{:.{}f}", number, example.size() - point - 1);
    if (parse_plain_number(alike, '.') == number) return alike;
  }
  return fmt::format("{}", number == 0 ? 0 : number);
}

void Origins::begin_file(size_t row, std::string name, std::string_view unit) {
  files_.push_back({row, std::move(name), std::string(unit)});
}

void Origins::add(Mark mark) {
  if (marks_.empty() || marks_.back().line + (mark.row - marks_.back().row) != mark.line) marks_.push_back(mark);
}

void Origins::append(const Origins& other, size_t row) {
  for (const File& file : other.files_) begin_file(row + file.row, file.name, file.unit);
  for (const Mark& mark : other.marks_) add({row + mark.row, mark.line});
}

Origins Origins::of_all_ranks(size_t row) const {
  Origins all;
  all.append(*this, row);
  all.marks_ = world().concatenate(all.marks_);
  std::vector<size_t> rows;
  std::vector<std::string> texts;
  for (const File& file : std::exchange(all.files_, {})) {
    rows.push_back(file.row);
    texts.insert(texts.end(), {file.name, file.unit});
  }
  rows = world().concatenate(rows);
  texts = world().concatenate(texts);
  for (size_t i = 0; i < rows.size(); ++i) all.begin_file(rows[i], texts[2 * i], texts[2 * i + 1]);
  return all;
}

Origins Origins::of_rows(std::span<const uint32_t> rows) const {
  Origins some;
  const File nameless{0, "", "row"};
  const File* last = nullptr;
  for (size_t i = 0; i < rows.size(); ++i) {
    const size_t row = rows[i] + skipped_;
    const auto file = std::ranges::upper_bound(files_, row, {}, &File::row);
    const auto mark = std::ranges::upper_bound(marks_, row, {}, &Mark::row);
    const bool is_known = file != files_.begin() && mark != marks_.begin();
    const File* own = is_known ? &*std::prev(file) : &nameless;
    if (std::exchange(last, own) != own) some.begin_file(i, own->name, own->unit);
    some.add({i, is_known ? std::prev(mark)->line + (row - std::prev(mark)->row) : row + 1});
  }
  return some;
}

std::string Origins::locate(size_t row) const {
  row += skipped_;
  const auto file = std::ranges::upper_bound(files_, row, {}, &File::row);
  const auto mark = std::ranges::upper_bound(marks_, row, {}, &Mark::row);
  if (file == files_.begin() || mark == marks_.begin()) return fmt::format("row {}", row + 1);
  return fmt::format("{} {}{}{}", std::prev(file)->unit, std::prev(mark)->line + (row - std::prev(mark)->row),
                     std::prev(file)->name.empty() ? "" : " of ", std::prev(file)->name);
}

std::vector<std::string> TableData::names() const { return collect<std::string>(columns, &Column::name); }

NameIndex TableData::index() const { return NameIndex(names(), garbled, repeated); }

void TableData::note(Guess guess) {
  // A column's guesses are made once; only those about the file repeat, from one file to the next.
  const auto same = [&](const Guess& other) { return other.column.empty() && other.text == guess.text; };
  if (!guess.column.empty() || std::ranges::none_of(guesses, same)) guesses.push_back(std::move(guess));
}

Guess garbling_guess(std::string_view sample) {
  return {"", fmt::format("text that is not UTF-8 is read as Windows-1252, as in {}", sample), "--encoding"};
}

std::string garbling_advice(std::string_view sample) {
  return fmt::format(
      "The text is not UTF-8, and in Windows-1252 it reads {}. If that is garbled, name the right encoding, such as "
      "⟦encoding=cp1251⟧ for Russian or ⟦encoding=cp932⟧ for Japanese. If it is right, ⟦encoding=windows-1252⟧ says "
      "so.",
      sample);
}

std::string positional_name(size_t index) { return 'c' + std::to_string(index + 1); }

bool is_positional_name(std::string_view name) {
  return name.size() > 1 && name[0] == 'c' && std::ranges::all_of(name.substr(1), is_digit);
}

std::string numbered_name(std::string_view name, size_t number) { return fmt::format("{}_{}", name, number); }

NameIndex::NameIndex(std::vector<std::string> names, std::string garbled, RepeatedNames repeated)
    : names_(std::move(names)), garbled_(std::move(garbled)), repeated_(std::move(repeated)) {
  for (size_t i = 0; i < names_.size(); ++i) {
    exact_.emplace(names_[i], i);
    if (const auto [entry, is_new] = folded_.emplace(fold_name(names_[i]), i); !is_new) entry->second = std::nullopt;
  }
}

std::optional<size_t> NameIndex::find(std::string_view name) const {
  if (const auto found = exact_.find(name); found != exact_.end()) return found->second;
  if (const auto found = exact_.find(trim(name)); found != exact_.end()) return found->second;
  if (repeated_.contains(trim(name))) return std::nullopt;
  const auto found = folded_.find(fold_name(name));
  return found == folded_.end() ? std::nullopt : found->second;
}

const std::string* NameIndex::about_repeats(std::string_view name) const {
  const std::string folded = fold_name(name);
  const auto found =
      std::ranges::find_if(repeated_, [&](const auto& entry) { return fold_name(entry.first) == folded; });
  return found == repeated_.end() ? nullptr : &found->second;
}

size_t NameIndex::require(std::string_view name, std::string_view purpose) const {
  const std::optional<size_t> found = find(name);
  if (!found && about_repeats(name) != nullptr) refuse("{} Name one of those for {}.", *about_repeats(name), purpose);
  if (!found) refuse("The table has no column {} for {}.{}", excerpt(name), purpose, help_for(name));
  return *found;
}

std::vector<size_t> NameIndex::require_all(std::span<const std::string> names, std::string_view purpose) const {
  std::vector<size_t> positions;
  for (size_t first = 0; first < names.size();) {
    std::string joined = names[first];
    size_t next = first + 1;
    while (!find(joined) && next < names.size()) joined += "," + names[next++];
    positions.push_back(require(find(joined) ? joined : names[first], purpose));
    first = next;
  }
  return positions;
}

std::string NameIndex::help_for(std::string_view name) const {
  if (const std::string* repeats = about_repeats(name)) return fmt::format(" {} Rename all but one.", *repeats);
  constexpr size_t kLongestToCompare = 100;
  std::vector<std::string_view> near;
  for (const std::string& known : names_) {
    const bool printable = excerpt(known).size() == known.size() + 2;
    if (printable && name.size() <= kLongestToCompare) near.emplace_back(known);
  }
  return fmt::format("{} Its columns are {}.{}{}", has_no_names(names_) ? "" : suggest(name, near),
                     list_excerpts(names_, 20), header_advice(names_),
                     garbled_.empty() ? "" : " " + garbling_advice(garbled_));
}

}  // namespace manyfit
