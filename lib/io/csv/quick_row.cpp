#include "lib/io/csv/quick_row.hpp"

#include <bit>
#include <cmath>
#include <cstdint>

#include "lib/core/vectors.hpp"
#include "lib/io/cells/text.hpp"
#include "lib/io/limits.hpp"

namespace manyfit {
namespace {

constexpr size_t kWindow = 64;

/// A bit for each delimiter among the next 64 characters.
uint64_t delimiters_in(const char* window, ByteVector delimiter) {
  // Each word of hits gets a bit of its own in every byte. Their union is the mask, but as 8 by 8 bits transposed.
  ByteVector hits{};
  for (size_t i = 0; i < kWindow / sizeof hits; ++i) {
    const auto bits = std::bit_cast<ByteVector>(WordVector{kEachByte, 2 * kEachByte} << 2 * i);
    hits |= (load_bytes(window + i * sizeof hits) == delimiter) & bits;
  }
  uint64_t mask = std::bit_cast<WordVector>(hits)[0] | std::bit_cast<WordVector>(hits)[1];
  const auto swap_bits = [&](int distance, uint64_t which) {
    const uint64_t differ = (mask ^ mask >> distance) & which;
    mask ^= differ ^ differ << distance;
  };
  swap_bits(7, 0x00AA00AA00AA00AA);
  swap_bits(14, 0x0000CCCC0000CCCC);
  swap_bits(28, 0x00000000F0F0F0F0);
  return mask;
}

/// Whether RecordReader would take the same cell, with nothing special about it.
bool is_ordinary(std::string_view cell, char delimiter) {
  const auto is_special = [&](char c) { return c == '"' || c == '\r' || (c == '\t' && delimiter == Dialect::kBlanks); };
  return std::ranges::none_of(cell, is_special) && !trim(cell).starts_with('#') &&
         (!cell.empty() || delimiter != Dialect::kBlanks);
}

std::vector<size_t> columns_of(std::span<const Use> uses, bool numbers) {
  return indices_where(uses.size(), [&](size_t column) { return (uses[column] == Use::number) == numbers; });
}

}  // namespace

static_assert(QuickRows::kMargin >= std::max(kWindow, QuickNumbers::kLead));

QuickRows::QuickRows(const Layout& layout, std::span<const Use> uses)
    : layout_(layout),
      uses_(uses),
      numbers_(columns_of(uses, true), layout.dialect.decimal),
      other_columns_(columns_of(uses, false)),
      separators_(uses.size() + 2 * kWindow) {}

bool QuickRows::find_cells(const char* row, const char* line_end) {
  const ByteVector delimiter = each_byte(layout_.dialect.delimiter);
  const char** next = separators_.data();
  const char** const wanted = next + uses_.size();
  *next++ = row - 1;
  for (const char* window = row; window < line_end && next <= wanted; window += kWindow) {
    uint64_t mask = delimiters_in(window, delimiter);
    if (const auto left = static_cast<size_t>(line_end - window); left < kWindow) mask &= (uint64_t{1} << left) - 1;
    // Four at a time, whether or not there are so many, which spares a branch that no processor predicts.
    while (mask != 0) {
      for (int i = 0; i < 4; ++i) {
        *next = window + std::countr_zero(mask | uint64_t{1} << 63);
        next += mask != 0;
        mask &= mask - 1;
      }
    }
  }
  if (next != wanted) return false;
  *wanted = line_end;
  if (line_end > row && line_end[-1] == '\r') --*wanted;
  return true;
}

std::string_view QuickRows::cell(size_t column) const { return {separators_[column] + 1, separators_[column + 1]}; }

bool QuickRows::take_numbers(double* numbers) {
  // What is left: very long numbers, padded ones and missing marks.
  for (const size_t i : numbers_.parse(separators_.data(), numbers)) {
    const std::string_view text = cell(numbers_.columns()[i]);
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
