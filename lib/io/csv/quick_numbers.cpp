// The characters that end with a cell are loaded at once, those before it are cleared, and the digits before the
// decimal mark move up by one to close the gap. What is left is a whole number and a power of ten. Those are joined in
// loops of their own, because short chains of steps let a processor work on more cells at a time.
#include "lib/io/csv/quick_numbers.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "lib/io/cells/text.hpp"

namespace manyfit {
namespace {

using FourVector [[gnu::vector_size(16)]] = int32_t;
using Wide = unsigned __int128;

constexpr size_t kNoMark = 32;
constexpr int kMostPower = 54;  // of 5, in 127 bits

/// A power of ten as `bits` times 2 to `exponent`, rounded down.
struct Power {
  uint64_t bits;
  int exponent;
};

constexpr auto kPowers = [] {
  std::array<Power, 2 * kMostPower + 1> powers{};
  for (int power = -kMostPower; power <= kMostPower; ++power) {
    Wide above = 1;
    Wide below = 1;
    for (int i = 0; i < (power < 0 ? -power : power); ++i) (power < 0 ? below : above) *= 5;
    Power& entry = powers[power + kMostPower];
    entry.exponent = power + 1;
    for (; 2 * below <= above; below *= 2) ++entry.exponent;
    for (; entry.bits >> 63 == 0; above = above % below * 2, --entry.exponent)
      entry.bits = entry.bits << 1 | static_cast<uint64_t>(above >= below);
  }
  return powers;
}();

/// By the count of digits after the mark, and by sign.
constexpr auto kDivisors = [] {
  std::array<std::array<double, 2>, 16> divisors{{{1, -1}}};
  for (size_t i = 1; i < divisors.size(); ++i) divisors[i] = {10 * divisors[i - 1][0], 10 * divisors[i - 1][1]};
  return divisors;
}();

/// Bytes `first` to `first + 15` of a mask of 32 whose last `count` are set.
ByteVector last_of_32(size_t count, size_t first) {
  static constexpr auto kMask = [] {
    std::array<uint8_t, 64> mask{};
    std::fill(mask.begin() + 32, mask.end(), 0xFF);
    return mask;
  }();
  return load_bytes(&kMask[count + first]);
}

/// Digits after the mark stay where they are, and the others come from one place before.
ByteVector close_gap(const char* at, ByteVector after_mark, ByteVector wanted) {
  const ByteVector moved = load_bytes(at - 1);
  return ((moved ^ ((moved ^ load_bytes(at)) & after_mark)) - '0') & wanted;
}

bool are_digits(ByteVector values) {
  const auto others = std::bit_cast<WordVector>(values > 9);
  return (others[0] | others[1]) == 0;
}

/// Each four digit values as one number.
FourVector fours_of(ByteVector digits) {
  using Pairs [[gnu::vector_size(16)]] = uint16_t;
  const Pairs pairs = std::bit_cast<Pairs>(digits) * (1 + (10 << 8)) >> 8;
  return std::bit_cast<FourVector>(pairs * Pairs{100, 0, 100, 0, 100, 0, 100, 0}) +
         (std::bit_cast<FourVector>(pairs) >> 16);
}

/// How many characters follow the mark, if there is one among the first 16; or else kNoMark.
size_t count_after_mark(const char* start, size_t length, uint64_t marks) {
  const auto hits_at = [&](size_t offset) {
    const uint64_t others = load_word(start + offset) ^ marks;
    return (others - kEachByte) & ~others & 0x80 * kEachByte;  // the first is right
  };
  const auto place = [](uint64_t hits) { return static_cast<unsigned>(std::countr_zero(hits)) / 8; };
  size_t before = length;
  if (const uint64_t first = hits_at(0); first != 0) [[likely]] {
    before = place(first);
  } else if (const uint64_t second = hits_at(8); second != 0) {
    before = 8 + place(second);
  }
  return std::min(length - 1 - before, kNoMark);
}

/// 1 or 0. For a comparison, GCC sets one byte of a register, and so waits for what the last cell left in the others.
size_t minus_signs(char c) { return (uint64_t{static_cast<uint8_t>(c ^ '-')} - 1) >> 63; }

bool starts_as_code(const char* start) {
  uint16_t first_two = 0;
  std::memcpy(&first_two, start, sizeof first_two);
  return static_cast<uint16_t>(std::rotl(first_two, 8) - ('0' << 8 | '0')) < 10;
}

inline bool take_short(const char* end, size_t length, size_t after, ByteVector& digits) {
  if (length - 1 >= 16) return false;
  const size_t count = length - 1 + after / kNoMark;
  const ByteVector aligned = close_gap(end - 16, last_of_32(after, 16), last_of_32(count, 16));
  digits = aligned;
  return are_digits(aligned) && count != 0;
}

/// Fifteen digits and their power of ten are exact in a double, so one division rounds correctly (Clinger 1990).
/// Sixteen have no mark, and only the last addition rounds them.
void divide_two(const ByteVector* digits, const double* divisors, double* values, size_t count) {
  using Floats [[gnu::vector_size(32)]] = double;
  using Two [[gnu::vector_size(16)]] = double;
  const auto halves_of = [](ByteVector number) {
    const Floats fours = __builtin_convertvector(fours_of(number), Floats);
    return Two{fours[0], fours[1]} * 1e8 + Two{fours[2], fours[3]};
  };
  const Two first = halves_of(digits[0]);
  const Two second = halves_of(digits[1]);
  const Two both = (Two{first[0], second[0]} * 1e4 + Two{first[1], second[1]}) / Two{divisors[0], divisors[1]};
  std::memcpy(values, &both, count * sizeof(double));
}

inline bool take_long(const char* end, size_t length, size_t after, QuickNumbers::Long& number) {
  int power = 0;
  if (length > 4 && (end[-4] | 0x20) == 'e') {
    if ((end[-3] != '-' && end[-3] != '+') || !is_digit(end[-2]) || !is_digit(end[-1])) return false;
    power = (',' - end[-3]) * (10 * (end[-2] - '0') + (end[-1] - '0'));  // the comma lies between + and -
    end -= 4;
    length -= 4;
    if (after != kNoMark) after -= 4;
  }
  if (length - 2 >= 30) return false;
  const size_t count = length - 1 + after / kNoMark;
  const ByteVector high = close_gap(end - 32, last_of_32(after, 0), last_of_32(count, 0));
  const ByteVector low = close_gap(end - 16, last_of_32(after, 16), last_of_32(count, 16));
  if (!are_digits(high > low ? high : low)) return false;
  const auto eight = [](uint64_t fours) { return fours * (1 + (uint64_t{10'000} << 32)) >> 32; };
  const auto leading = std::bit_cast<WordVector>(fours_of(high));
  const auto fours = std::bit_cast<WordVector>(fours_of(low));
  if (leading[0] != 0 || eight(leading[1]) >= 1000) return false;
  number.whole = (eight(leading[1]) * 100'000'000 + eight(fours[0])) * 100'000'000 + eight(fours[1]);
  number.power = power - static_cast<int>(after % kNoMark);
  return true;
}

/// The first step of Eisel and Lemire's method. It gives up where the bits that it drops could change the rounding.
bool scale(const QuickNumbers::Long& number, double& value) {
  const auto [whole, index, power, negative] = number;
  uint64_t bits = 0;
  if (whole != 0) {
    if (power < -kMostPower || power > kMostPower) return false;
    const Power& ten = kPowers[power + kMostPower];
    const int shift = std::countl_zero(whole);
    auto product = static_cast<uint64_t>(Wide{whole << shift} * ten.bits >> 64);  // less than 2 below the truth
    const auto full = static_cast<int>(product >> 63);
    product >>= full;
    constexpr uint64_t kHalf = 1 << 9;
    if (product % (2 * kHalf) - (kHalf - 1) <= 1) return false;
    // The leading bit of the rounded product adds one to the exponent's field, or two after a carry.
    bits = (static_cast<uint64_t>(ten.exponent - shift + full + 126 + 1022) << 52) + ((product + kHalf) >> 10);
  }
  value = std::bit_cast<double>(bits | uint64_t{negative} << 63);
  return true;
}

}  // namespace

QuickNumbers::QuickNumbers(std::vector<size_t> columns, char decimal)
    : columns_(std::move(columns)),
      decimal_(decimal),
      digits_(columns_.size() + 1),
      divisors_(columns_.size() + 1, 1),
      long_(columns_.size()),
      left_(columns_.size()) {}

std::span<const size_t> QuickNumbers::parse(const char* const* separators, double* values) {
  // Stores of bytes may alias anything, so the compiler would load these again for each cell.
  const uint64_t marks = static_cast<uint8_t>(decimal_) * kEachByte;
  const std::span<const size_t> columns = columns_;
  ByteVector* const digits = digits_.data();
  double* const divisors = divisors_.data();
  Long* next_long = long_.data();
  size_t* left = left_.data();

  for (size_t i = 0; i < columns.size(); ++i) {
    const char* start = separators[columns[i]] + 1;
    const char* const end = separators[columns[i] + 1];
    const size_t negative = minus_signs(*start);
    start += negative;
    const auto length = static_cast<size_t>(end - start);
    // A leading zero makes a code of a number, which is not for this parser to judge.
    const bool code = starts_as_code(start);
    const size_t after = count_after_mark(start, length, marks);
    if (!code && take_short(end, length, after, digits[i])) {
      divisors[i] = kDivisors[after % kNoMark][negative];
      continue;
    }
    if (!code && take_long(end, length, after, *next_long)) [[likely]] {
      next_long->index = i;
      next_long++->negative = negative != 0;
    } else {
      *left++ = i;
    }
  }

  const std::span<const Long> longs(long_.data(), next_long);
  if (longs.size() < columns.size()) {
    size_t i = 0;
    for (; i + 2 <= columns.size(); i += 2) divide_two(&digits[i], &divisors[i], &values[i], 2);
    if (i < columns.size()) divide_two(&digits[i], &divisors[i], &values[i], 1);
  }
  for (const Long& number : longs) {
    if (!scale(number, values[number.index])) [[unlikely]]
      *left++ = number.index;
  }
  return {left_.data(), left};
}

}  // namespace manyfit
