#include "lib/engine/cuda/common/shared_copies.hpp"

#include <map>
#include <mutex>
#include <tuple>

namespace manyfit::cuda {
namespace {

struct Registry {
  using Key = std::tuple<int, const std::byte*, size_t>;  ///< device, address, size

  std::mutex mutex;
  std::map<Key, SharedCopy::weak_type> copies;
  size_t sweep_at = 0;

  /// Sweeps when the map has doubled, so that thousands of bootstrap lists do not cost a sweep each.
  void forget_released() {
    if (copies.size() < sweep_at) return;
    std::erase_if(copies, [](const auto& entry) { return entry.second.expired(); });
    sweep_at = 2 * copies.size();
  }
};

Registry& registry() {
  static Registry instance;
  return instance;
}

}  // namespace

SharedCopy shared_copy(const Device& device, const Stream& stream, std::span<const std::byte> host) {
  const std::scoped_lock lock(registry().mutex);
  registry().forget_released();
  auto& known = registry().copies[{device.index, host.data(), host.size()}];
  if (SharedCopy copy = known.lock()) return copy;
  auto copy = std::make_shared<const DeviceBuffer<std::byte>>(host.size());
  stream.upload(host, copy->data());
  known = copy;
  return copy;
}

size_t shared_bytes(const Device& device) {
  const std::scoped_lock lock(registry().mutex);
  size_t total = 0;
  for (const auto& [key, copy] : registry().copies) {
    if (std::get<0>(key) == device.index && !copy.expired()) total += std::get<2>(key);
  }
  return total;
}

}  // namespace manyfit::cuda
