// Memory for large tables. Mapping it in small pages costs about as much as parsing the numbers that go into it.
#pragma once

#include <cstddef>
#include <memory>

namespace manyfit {

/// Memory for a block of rows. A large block goes back to the system, not to the allocator, when it is freed.
std::shared_ptr<std::byte> allocate_block(size_t bytes);

/// Some bytes of a block that no other part has. Their pages go back to the system when the part is freed.
std::shared_ptr<std::byte> part_of_block(std::shared_ptr<std::byte> block, size_t offset, size_t bytes);

/// A hint for memory that is about to be filled from end to end.
void prefer_huge_pages(void* start, size_t bytes);

}  // namespace manyfit
