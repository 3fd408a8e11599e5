#include "lib/io/table/pages.hpp"

#include <algorithm>
#include <new>
#include <span>

#include <sys/mman.h>
#include <unistd.h>

namespace manyfit {
namespace {

constexpr size_t kHugePageBytes = size_t{1} << 21;

/// Address space from which one thread cuts its blocks end to end, so that they can share huge pages.
class Region {
 public:
  Region() = default;
  Region(Region&&) = delete;
  ~Region() { release(); }

  /// `bytes` is whole pages, which the caller unmaps.
  std::byte* cut(size_t bytes) {
    if (bytes > left_.size()) {
      release();
      const size_t size = std::max(bytes, 16 * kHugePageBytes);
      void* const pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      if (pages == MAP_FAILED) throw std::bad_alloc();
      prefer_huge_pages(pages, size);
      left_ = {static_cast<std::byte*>(pages), size};
    }
    std::byte* const block = left_.data();
    left_ = left_.subspan(bytes);
    return block;
  }

 private:
  void release() {
    if (!left_.empty()) munmap(left_.data(), left_.size());
    left_ = {};
  }

  std::span<std::byte> left_;
};

}  // namespace

std::shared_ptr<std::byte> allocate_block(size_t bytes) {
  constexpr size_t kLarge = size_t{1} << 17;
  if (bytes < kLarge) {
    return {static_cast<std::byte*>(::operator new(bytes)), [](std::byte* block) { ::operator delete(block); }};
  }
  thread_local Region region;
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t mapped = (bytes + page - 1) / page * page;
  return {region.cut(mapped), [mapped](std::byte* block) { munmap(block, mapped); }};
}

std::shared_ptr<std::byte> part_of_block(std::shared_ptr<std::byte> block, size_t offset, size_t bytes) {
  std::byte* const part = block.get() + offset;
  return {part, [kept = std::move(block), bytes](void* start) {
            const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
            size_t left = bytes;
            if (std::align(page, page, start, left) != nullptr) madvise(start, left / page * page, MADV_DONTNEED);
          }};
}

void prefer_huge_pages([[maybe_unused]] void* start, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  if (std::align(kHugePageBytes, kHugePageBytes, start, bytes) != nullptr) {
    madvise(start, bytes / kHugePageBytes * kHugePageBytes, MADV_HUGEPAGE);
  }
#endif
}

}  // namespace manyfit
