// Hosts with more cores than a test can count on.
#include "lib/devices/node_quota.hpp"

#include <vector>

#include "tests/support/catch.hpp"

namespace manyfit::test {

TEST_CASE("Ranks keep the cores that are their own, and divide those that they share") {
  const auto first_of = [](std::vector<CpuSet> local, std::optional<double> quota = {}) {
    return quota_of_threads(local.front(), local, quota);
  };
  CHECK(first_of({0x0f, 0xf0}) == 4);
  CHECK(first_of({0xff, 0xff}) == 4);
  CHECK(first_of({0xff, 0xff, 0xff}) == 2);
  CHECK(first_of({0x0f, 0x0f, 0xf0, 0xf0}) == 2);  // bound to sockets
  CHECK(first_of({0xff, 0x03}) == 7);
  CHECK(first_of(std::vector<CpuSet>(10, 0xfffff)) == 2);
  CHECK(first_of({0x01, 0x01, 0x01}) == 1);
  CHECK(first_of({0x0f, 0xf0}, 6) == 3);
  CHECK(first_of({0x0f, 0xf0}, 0.5) == 1);
}

}  // namespace manyfit::test
