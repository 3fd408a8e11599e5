// An input is one graph of a model file, as JSON. One that the reader accepts is lowered and run.
#include <cstdint>

#include "tests/graph/stored_graphs.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  manyfit::Json json;
  try {
    json = manyfit::parse_untrusted({reinterpret_cast<const char*>(data), size});
  } catch (const std::exception&) {
    return 0;
  }
  manyfit::test::read_and_run(json);
  return 0;
}
