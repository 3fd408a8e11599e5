#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "lib/core/permutation.hpp"
#include "tests/support/catch.hpp"

namespace manyfit {
namespace {

Permutation order(uint32_t size, uint64_t epoch) { return {size, Random{1, 2}.draw(Purpose::row_order, epoch)}; }

/// How many standard deviations the counts are from being equal, by Pearson's statistic.
double surprise(const std::vector<double>& counts) {
  const auto cells = static_cast<double>(counts.size());
  const double expected = std::reduce(counts.begin(), counts.end()) / cells;
  double statistic = 0;
  for (const double count : counts) statistic += (count - expected) * (count - expected) / expected;
  return (statistic - cells) / std::sqrt(2 * cells);
}

}  // namespace

TEST_CASE("Philox gives what Random123 gives") {
  const auto words = [](RandomBlock block) { return std::vector<uint32_t>(block.word, block.word + 4); };
  CHECK(words(philox({}, 0)) == std::vector<uint32_t>{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8});
  CHECK(words(philox({{0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}}, 0x299f31d0'a4093822)) ==
        std::vector<uint32_t>{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1});
}

TEST_CASE("an order holds every row once") {
  for (const uint32_t size : {1, 2, 3, 4, 5, 15, 16, 17, 100, 1023, 1025, 65537}) {
    std::vector<uint32_t> rows(size);
    std::vector<uint32_t> all(size);
    std::iota(all.begin(), all.end(), 0);
    std::ranges::transform(all, rows.begin(), order(size, size));
    std::ranges::sort(rows);
    CHECK(rows == all);
  }
  CHECK(order(Permutation::kMaxSize - 1, 0)(Permutation::kMaxSize - 2) < Permutation::kMaxSize - 1);
}

TEST_CASE("any row is as likely at a place as any other, whatever stands before it") {
  const uint32_t size = GENERATE(50, 64, 344);
  std::vector<double> first(size);
  std::vector<double> gaps(size - 1);
  for (uint64_t epoch = 0; epoch < 10'000; ++epoch) {
    const Permutation rows = order(size, epoch);
    ++first[rows(0)];
    ++gaps[(rows(8) + size - rows(7)) % size - 1];
  }
  CHECK(surprise(first) < 4);
  CHECK(surprise(gaps) < 4);
}

}  // namespace manyfit
