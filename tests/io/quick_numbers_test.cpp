// The quick conversion of numbers, against the C library's.
#include "lib/io/csv/quick_numbers.hpp"

#include <array>
#include <bit>
#include <cstdlib>
#include <optional>
#include <random>

#include <fmt/format.h>

#include "tests/io/files.hpp"
#include "tests/support/catch.hpp"

namespace manyfit::test {
namespace {

/// The neighbours are digits and marks, which must not leak into the cell.
std::optional<double> quickly(const std::string& cell) {
  const std::string text = repeat("1.e-", QuickNumbers::kLead / 4) + cell + repeat(",9.", 6);
  const char* const start = text.data() + QuickNumbers::kLead;
  double value = 0;
  const std::array separators{start - 1, start + cell.size()};
  return QuickNumbers({0}, '.').parse(separators.data(), &value).empty() ? std::optional(value) : std::nullopt;
}

/// The share of cells that were taken. Each of them must be a number, and right to the bit.
template <class Write>
double share_taken(Write write) {
  constexpr int kCells = 40'000;
  std::mt19937_64 random(1);
  int taken = 0;
  for (int i = 0; i < kCells; ++i) {
    const std::string cell = write(random);
    const std::optional<double> value = quickly(cell);
    if (!value) continue;
    ++taken;
    char* stop = nullptr;
    const double truth = std::strtod(cell.c_str(), &stop);
    if (*stop != 0 || cell.empty() || std::bit_cast<uint64_t>(*value) != std::bit_cast<uint64_t>(truth))
      FAIL(fmt::format("{} was read as {}", cell, *value));
  }
  return static_cast<double>(taken) / kCells;
}

}  // namespace

TEST_CASE("the usual formats are converted quickly, and to the bit") {
  const std::string format = GENERATE("{:.6f}", "{:.0f}", "{:.17g}", "{:.18e}", "{:.3E}", "{}");
  INFO(format);
  CHECK(share_taken([&](std::mt19937_64& random) {
          const int scale = format.ends_with("f}") ? 30 : 90;
          const double value = std::ldexp(static_cast<double>(static_cast<int64_t>(random())),
                                          static_cast<int>(random() % (2 * scale)) - scale - 63);
          return fmt::format(fmt::runtime(format), value);
        }) > 0.98);
}

TEST_CASE("a number beside the middle of two doubles is rounded rightly, or left alone") {
  CHECK(share_taken([](std::mt19937_64& random) {
          const uint64_t middle = (random() >> 10 | uint64_t{1} << 53 | 1) << random() % 10;
          return std::to_string(middle + random() % 9 - 4);
        }) > 0.3);
  CHECK(share_taken([](std::mt19937_64& random) {
          const auto middle = static_cast<long double>(random() >> 10 | uint64_t{1} << 53 | 1);
          return fmt::format("{:.18e}", std::ldexp(middle, static_cast<int>(random() % 200) - 150));
        }) > 0.05);
}

TEST_CASE("nothing but a number is taken for one") {
  for (const char* cell : {"", "-", ".", "-.", "007", "1.2.3", "1e", "e+05", ".e+05", "1-2", "1:2", "--1", "1.5e+0x"})
    CHECK_FALSE(quickly(cell));
  CHECK(share_taken([](std::mt19937_64& random) {
          std::string cell(random() % 40, '0');
          for (char& c : cell) c = random() % 8 == 0 ? "..--+eE/:x"[random() % 10] : "0000123456789"[random() % 13];
          return cell;
        }) > 0.05);
}

}  // namespace manyfit::test
