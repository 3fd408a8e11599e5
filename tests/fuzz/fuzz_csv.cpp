#include <cstdint>

#include "tests/fuzz/harness.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace manyfit;  // NOLINT(google-build-using-namespace)
  // The length picks the options, so that an input stays a file that the program can be run on.
  ReadOptions options;
  switch (size % 16) {
    case 0: options.header = false; break;
    case 1: options.header = true; break;
    case 2: options.decimal = ","; break;
    case 3: options.delimiter = "space"; break;
    case 4: options.missing = {"0", "x"}; break;
    case 5: options.categorical = {"a"}; break;
    case 6: options.ignore = {"a"}; break;
    case 7: options.date_order = "mdy"; break;
    case 8: options.date_order = "ymd"; break;
    default: break;
  }
  test::exercise_table({reinterpret_cast<const char*>(data), size}, options, static_cast<Scale>(size % 3));
  return 0;
}
