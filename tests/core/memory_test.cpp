#include "lib/core/memory.hpp"

#include <algorithm>
#include <cstdint>
#include <vector>

#include "tests/support/catch.hpp"

namespace manyfit {

TEST_CASE("a buffer is aligned and zeroed") {
  const Buffer<float> buffer(GENERATE(1, 1001, 1 << 20));
  CHECK(reinterpret_cast<uintptr_t>(buffer.data()) % 64 == 0);
  CHECK(std::all_of(buffer.data(), buffer.data() + buffer.size(), [](float x) { return x == 0; }));
}

TEST_CASE("a buffer grows and keeps its numbers") {
  Buffer<int> buffer;
  std::vector<int> expected;
  for (const int count : {3, 1000, 1 << 18, 5}) {
    const std::vector<int> more(count, count);
    buffer.append(expected.size(), more);
    expected.insert(expected.end(), more.begin(), more.end());
    CHECK(reinterpret_cast<uintptr_t>(buffer.data()) % 64 == 0);
    CHECK(std::equal(expected.begin(), expected.end(), buffer.data(), buffer.data() + buffer.size()));
  }
}

TEST_CASE("sizes are written for people") {
  CHECK(format_bytes(12) == "12 bytes");
  CHECK(format_bytes(999'999) == "1 MB");
  CHECK(format_bytes(1.5e9) == "1.5 GB");
  CHECK(available_memory() > 1'000'000);
}

}  // namespace manyfit
