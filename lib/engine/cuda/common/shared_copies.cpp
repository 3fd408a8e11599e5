#include "lib/engine/cuda/common/shared_copies.hpp"

#include <map>
#include <mutex>
#include <tuple>

#include "lib/engine/in_floats.hpp"

namespace manyfit::cuda {
namespace {

struct Registry {
  using Key = std::tuple<int, const void*, size_t, const float*>;  ///< device, address, size there, palettes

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

SharedCopy find_or_make(const Registry::Key& key, const auto& fill) {
  const std::scoped_lock lock(registry().mutex);
  registry().forget_released();
  auto& known = registry().copies[key];
  if (SharedCopy copy = known.lock()) return copy;
  auto copy = std::make_shared<const DeviceBuffer<std::byte>>(std::get<2>(key));
  fill(copy->data());
  known = copy;
  return copy;
}

}  // namespace

SharedCopy shared_copy(const Device& device, const Stream& stream, std::span<const std::byte> host) {
  return find_or_make({device.index, host.data(), host.size(), nullptr},
                      [&](std::byte* to) { stream.upload(host, to); });
}

SharedCopy widened_copy(const Device& device, const Stream& stream, Numbers host, size_t count, size_t width) {
  return find_or_make({device.index, host.bytes, count * sizeof(float), host.palettes},
                      [&](std::byte* to) { upload_floats(stream, host, count, width, reinterpret_cast<float*>(to)); });
}

void upload_floats(const Stream& stream, Numbers host, size_t count, size_t width, float* to) {
  in_floats(host, count, width, [&](std::span<const float> piece, size_t first) { stream.upload(piece, to + first); });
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
