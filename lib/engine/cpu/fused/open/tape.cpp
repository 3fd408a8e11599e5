#include "lib/engine/cpu/fused/open/tape.hpp"

#include <algorithm>
#include <atomic>
#include <mutex>

namespace manyfit::cpu {
namespace {

/// Of all tapes in the process, spare or not.
std::atomic<size_t> taped_floats = 0;

size_t rounded_up(size_t count, size_t unit) { return (count + unit - 1) / unit * unit; }

}  // namespace

class SpareTapes {
 public:
  SpareTapes() { spare_.reserve(kMost); }
  SpareTapes(SpareTapes&&) = delete;
  ~SpareTapes() { clear(); }

  /// Empty if there is no room.
  Buffer<float> take(size_t size) {
    const std::scoped_lock lock(mutex_);
    const auto fits = [&](const Buffer<float>& each) { return each.size() >= size && each.size() <= 2 * size; };
    if (const auto found = std::ranges::find_if(spare_, fits); found != spare_.end()) {
      Buffer<float> values = std::move(*found);
      spare_.erase(found);
      return values;
    }
    if (!has_room_for(size)) clear();
    return has_room_for(size) ? fresh(size) : Buffer<float>();
  }

  void give_back(Buffer<float> values) {
    const std::scoped_lock lock(mutex_);
    if (spare_.size() == kMost) {
      taped_floats -= spare_.front().size();
      spare_.erase(spare_.begin());
    }
    spare_.push_back(std::move(values));
  }

 private:
  static constexpr size_t kMost = 3;

  static bool has_room_for(size_t size) {
    constexpr size_t kWorthAsking = 1 << 26;
    const size_t held = taped_floats * sizeof(float);
    const size_t wanted = held + size * sizeof(float);
    return wanted <= kWorthAsking || wanted <= (held + available_memory()) / 3;
  }

  static Buffer<float> fresh(size_t size) {
    try {
      Buffer<float> values = Buffer<float>::uninitialized(size);
      ask_for_huge_pages(values.data(), size * sizeof(float));
      taped_floats += size;
      return values;
    } catch (const std::bad_alloc&) {
      return {};
    }
  }

  void clear() {
    for (const Buffer<float>& each : spare_) taped_floats -= each.size();
    spare_.clear();
  }

  std::mutex mutex_;
  std::vector<Buffer<float>> spare_;  ///< the latest last
};

std::shared_ptr<SpareTapes> make_spare_tapes() { return std::make_shared<SpareTapes>(); }

std::shared_ptr<FusedTape> FusedTape::make(std::shared_ptr<const Halves> halves, size_t members, size_t rows,
                                           size_t weights, std::shared_ptr<SpareTapes> spares) {
  if (halves->kept.empty()) return nullptr;
  auto tape = std::make_shared<FusedTape>(std::move(halves), rows, weights, std::move(spares));
  tape->values_ = tape->spares_->take(members * tape->member_size_);
  return tape->values_.size() > 0 ? tape : nullptr;
}

FusedTape::FusedTape(std::shared_ptr<const Halves> halves, size_t rows, size_t weights,
                     std::shared_ptr<SpareTapes> spares)
    : halves_(std::move(halves)),
      spares_(std::move(spares)),
      rows_(rows),
      weights_(rounded_up(weights, program::kLine)) {
  constexpr size_t kWidestPanel = 32;
  const size_t chunk = std::min<size_t>(rows, halves_->program->chunk);
  for (const KeptBuffer& buffer : halves_->kept)
    chunk_size_ += buffer.size * (buffer.in_lanes ? rounded_up(chunk, kWidestPanel) : buffer.has_rows ? chunk : 1);
  // What comes before the rows runs again on the way back, and may use the place of a kept buffer without rows.
  const Program& whole = *halves_->program;
  is_in_place_ = rows == chunk && whole.workspace <= 2 * chunk_size_ &&
                 (whole.chunk_begin == 0 || std::ranges::all_of(halves_->kept, &KeptBuffer::has_rows));
  chunk_size_ = rounded_up(is_in_place_ ? whole.workspace + program::kLine : chunk_size_, program::kLine);
  member_size_ = weights_ + chunk_size_ * ((rows + chunk - 1) / chunk);
}

FusedTape::~FusedTape() {
  if (values_.size() > 0) spares_->give_back(std::move(values_));
}

Taping FusedTape::taping_of(size_t member, bool writes) const {
  float* own = values_.data() + member * member_size_ + weights_;
  return is_in_place_ ? Taping{.in_place = own}
                      : Taping{halves_->kept.data(), halves_->kept.size(), own, chunk_size_, writes};
}

}  // namespace manyfit::cpu
