// An input is a whole stack's file or, if it starts with a brace, the description of a small stack's tensors. The
// second kind gets past the lengths and the checksum, to the code that has to distrust a well-formed file.
#include <cstdint>

#include "tests/fuzz/harness.hpp"
#include "tests/graph/stored_stacks.hpp"

namespace manyfit::test {
namespace {

void exercise_stack(std::string_view bytes) {
  if (!bytes.starts_with('{')) {
    refusal_of_stack(as_file(bytes));
    return;
  }
  static const Folder folder;
  static StoredStack stored = [] {
    save_stopped_stack(folder.path() / "stack");
    return StoredStack(folder.path() / "stack");
  }();
  try {
    stored.json = parse_untrusted(bytes);
  } catch (const std::exception&) {
    return;
  }
  stored.write(folder.path() / "stack");
  refusal_of_stack(folder.path() / "stack");
}

}  // namespace
}  // namespace manyfit::test

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  manyfit::test::exercise_stack({reinterpret_cast<const char*>(data), size});
  return 0;
}
