#include "lib/io/csv/quick_row.hpp"

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "lib/io/cells/text.hpp"
#include "lib/io/limits.hpp"

namespace manyfit {
namespace {

static_assert(std::endian::native == std::endian::little, "the first character of a word is its lowest byte");

constexpr size_t kWindow = 64;
constexpr uint64_t kEachByte = 0x0101010101010101;

uint64_t load_word(const void* at) {
  uint64_t word = 0;
  std::memcpy(&word, at, sizeof word);
  return word;
}

/// A bit for each delimiter and line feed among the next 64 characters.
uint64_t separators_in(const char* window, char delimiter) {
  std::array<uint8_t, kWindow> hits;  // compilers turn this loop into vector comparisons
  for (size_t i = 0; i < kWindow; ++i) hits[i] = static_cast<uint8_t>((window[i] == delimiter) | (window[i] == '\n'));
  constexpr uint64_t kGatherLowBits = 0x0102040810204080;
  uint64_t mask = 0;
  for (size_t i = 0; i < kWindow; i += 8) mask |= (load_word(&hits[i]) * kGatherLowBits >> 56) << i;
  return mask;
}

/// Eight characters as digit values.
uint64_t digits_at(const char* at) { return load_word(at) ^ ('0' * kEachByte); }

/// The high bit of each byte that is not a digit. Bytes after the first such may be marked wrongly.
uint64_t non_digits(uint64_t digits) { return ((digits + (0x80 - 10) * kEachByte) | digits) & (0x80 * kEachByte); }

/// The digits of a number with up to 7 before the decimal mark and 8 after it, padded with zeros to 8 and 8.
inline bool align_digits(const char* start, const char* end, char decimal, QuickRows::Digits& digits) {
  static constexpr auto kLowBytes = [] {
    std::array<uint64_t, 9> masks{};
    for (size_t i = 1; i < masks.size(); ++i) masks[i] = masks[i - 1] << 8 | 0xFF;
    return masks;
  }();
  digits.negative = *start == '-';
  start += digits.negative;
  const uint64_t head = digits_at(start);
  const auto whole = static_cast<size_t>(std::countr_zero(non_digits(head) | uint64_t{1} << 63)) / 8;
  const size_t rest = static_cast<size_t>(end - start) - whole;
  const size_t fraction = rest - static_cast<size_t>(rest != 0);
  // A leading zero makes a code of a number, which is not for this parser to judge.
  if (whole - 1 > (*start == '0' ? 0U : 6U) || fraction > 8 || (rest != 0) != (start[whole] == decimal)) return false;
  digits.words = {head << (64 - 8 * whole), digits_at(start + whole + 1) & kLowBytes[fraction]};
  return non_digits(digits.words[1]) == 0;
}

/// Fifteen digits and 1e8 are exact in a double, so one division rounds correctly (Clinger 1990), to the value that any
/// other exact parser gives.
inline double value_of(const QuickRows::Digits& digits) {
  using Pairs [[gnu::vector_size(16)]] = uint16_t;
  using Fours [[gnu::vector_size(16)]] = int32_t;
  using Doubles [[gnu::vector_size(32)]] = double;
  static constexpr std::array kDivisors{1e8, -1e8};
  const Pairs pairs = std::bit_cast<Pairs>(digits.words) * (1 + (10 << 8)) >> 8;
  const Fours fours =
      std::bit_cast<Fours>(pairs * Pairs{100, 0, 100, 0, 100, 0, 100, 0}) + (std::bit_cast<Fours>(pairs) >> 16);
  const Doubles parts = __builtin_convertvector(fours, Doubles) * Doubles{1e12, 1e8, 1e4, 1};
  return ((parts[0] + parts[2]) + (parts[1] + parts[3])) / kDivisors[digits.negative];
}

/// Whether RecordReader would take the same cell, with nothing special about it.
bool is_ordinary(std::string_view cell, char delimiter) {
  const auto is_special = [&](char c) { return c == '"' || c == '\r' || (c == '\t' && delimiter == Dialect::kBlanks); };
  return std::ranges::none_of(cell, is_special) && !trim(cell).starts_with('#') &&
         (!cell.empty() || delimiter != Dialect::kBlanks);
}

}  // namespace

QuickRows::QuickRows(const Layout& layout, std::span<const Use> uses)
    : layout_(layout), uses_(uses), separators_(uses.size() + 2 * kWindow) {
  for (size_t column = 0; column < uses.size(); ++column) {
    (uses[column] == Use::number ? number_columns_ : other_columns_).push_back(column);
  }
  digits_.resize(number_columns_.size());
  unusual_.resize(number_columns_.size());
}

bool QuickRows::find_cells(const char* row, const char* line_end) {
  const char delimiter = layout_.dialect.delimiter;
  const char** next = separators_.data();
  const char** const wanted = next + uses_.size();
  *next++ = row - 1;
  for (const char* window = row; window <= line_end && next <= wanted; window += kWindow) {
    // Eight at a time, whether or not there are so many, which spares a branch that no processor predicts.
    for (uint64_t mask = separators_in(window, delimiter); mask != 0;) {
      for (int i = 0; i < 8; ++i) {
        *next = window + std::countr_zero(mask | uint64_t{1} << 63);
        next += mask != 0;
        mask &= mask - 1;
      }
    }
  }
  if (next <= wanted || *wanted != line_end) return false;
  if (line_end > row && line_end[-1] == '\r') --*wanted;
  return true;
}

std::string_view QuickRows::cell(size_t column) const { return {separators_[column] + 1, separators_[column + 1]}; }

bool QuickRows::take_numbers(double* numbers) {
  const char decimal = layout_.dialect.decimal;
  const char* const* const separators = separators_.data();
  Digits* digits = digits_.data();
  size_t* unusual = unusual_.data();
  for (const size_t column : number_columns_) {
    if (!align_digits(separators[column] + 1, separators[column + 1], decimal, *digits)) [[unlikely]] {
      digits->words = {};
      *unusual++ = static_cast<size_t>(digits - digits_.data());
    }
    ++digits;
  }
  std::ranges::transform(digits_, numbers, [](const Digits& aligned) { return value_of(aligned); });

  // Longer numbers, exponents and missing marks.
  for (const size_t i : std::span(unusual_.data(), unusual)) {
    const std::string_view text = cell(number_columns_[i]);
    const std::string_view trimmed = trim(text);
    const std::optional<double> value = plain_cell(trimmed, layout_);
    if (!value ||
        ((std::isnan(*value) || trimmed.size() < text.size()) && !is_ordinary(text, layout_.dialect.delimiter)))
      return false;
    numbers[i] = *value;
  }
  return true;
}

const char* QuickRows::parse(const char* row, const char* limit, double* numbers, std::string_view* texts) {
  if (row >= limit) return nullptr;
  const auto* line_end = static_cast<const char*>(std::memchr(row, '\n', std::min<size_t>(limit - row, kMaxCellBytes)));
  if (line_end == nullptr || !find_cells(row, line_end)) return nullptr;
  for (const size_t column : other_columns_) {
    if (!is_ordinary(cell(column), layout_.dialect.delimiter)) return nullptr;
    if (uses_[column] == Use::text) *texts++ = trim(cell(column));
  }
  return take_numbers(numbers) ? line_end + 1 : nullptr;
}

}  // namespace manyfit
