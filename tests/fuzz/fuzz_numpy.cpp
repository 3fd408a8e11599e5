#include <cstdint>

#include "tests/fuzz/harness.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  if (!bytes.starts_with("\x93NUMPY") && !bytes.starts_with("PK\x03\x04")) return 0;
  manyfit::test::exercise_table(bytes, {}, static_cast<manyfit::Scale>(size % 3));
  return 0;
}
